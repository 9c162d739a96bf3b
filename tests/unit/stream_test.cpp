#include <algorithm>

#include "base/bytes.hpp"
#include "base/random.hpp"
#include "core/checksum.hpp"
#include "core/stream/catalog.hpp"
#include "unit/property.hpp"

namespace towline::core::stream {
namespace {

struct File {
  std::string bytes = file_header("abc123");
  std::vector<std::string> records;  // Each as it was encoded.
  std::vector<std::size_t> ends;
};

File any_file() {
  Random random{*rc::gen::arbitrary<std::uint64_t>()};
  File file;
  for (const std::string& data :
       *rc::gen::resize(20, rc::gen::arbitrary<std::vector<std::string>>())) {
    const auto number = [&] { return static_cast<std::uint32_t>(random.next()); };
    append_record({{JobId{number()}, TaskId{number()}, number()},
                   Kind{number() % 4},
                   from_unix_ns(number()),
                   data},
                  file.records.emplace_back());
    file.ends.push_back((file.bytes += file.records.back()).size());
  }
  return file;
}

// Those whose data is intact too, encoded again.
std::vector<std::string> records_in(std::string_view bytes, std::uint64_t& damaged) {
  std::vector<std::string> records;
  damaged =
      scan(Source::of(bytes), [&](const Record& record) {
        const std::string data{bytes.substr(record.offset, record.size)};
        if (!record.matches(data)) return;
        append_record({record.attempt, record.kind, record.time, data}, records.emplace_back());
      }).value();
  return records;
}

TEST(StreamFile, IsReadableUpToAnyCut) {
  for_all([] {
    File file = any_file();
    const std::size_t cut =
        file.bytes.size() - *rc::gen::inRange<std::size_t>(0, file.bytes.size() + 1);
    file.bytes.resize(cut);
    file.records.resize(
        static_cast<std::size_t>(std::ranges::upper_bound(file.ends, cut) - file.ends.begin()));
    std::uint64_t damaged = 0;
    RC_ASSERT(records_in(file.bytes, damaged) == file.records);
    RC_ASSERT(damaged == 0U);
    RC_ASSERT(read_server_uid(Source::of(file.bytes)).value().value_or("none") ==
              (cut < 64 ? "none" : "abc123"));
  });
}

TEST(StreamFile, LosesOnlyTheRecordThatIsDamaged) {
  for_all([] {
    File file = any_file();
    const auto at = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, file.bytes.size()));
    file.bytes[at] = static_cast<char>(file.bytes[at] ^ *rc::gen::nonZero<char>());
    RC_ASSERT(read_server_uid(Source::of(file.bytes)).has_value() == (at >= 64));
    if (at >= 64) {
      file.records.erase(file.records.begin() +
                         (std::ranges::upper_bound(file.ends, at) - file.ends.begin()));
    }
    std::uint64_t damaged = 0;
    RC_ASSERT(records_in(file.bytes, damaged) == file.records);
  });
}

TEST(StreamFile, OfALaterVersionAsksForAnUpgrade) {
  std::string header = file_header("abc123").substr(0, 60);
  header[16] = 2;
  put(header, checksum(header));
  EXPECT_TRUE(read_server_uid(Source::of(header)).error().message.contains("upgrade"));
}

TEST(Catalog, KeepsTheNewestAttemptWhicheverFileComesFirst) {
  std::array<std::uint32_t, 3> instances{0, 1, 4};
  do {
    Catalog catalog{[](const Record& /*record*/) { return true; }};
    for (const std::uint32_t instance : instances) {
      const Attempt attempt{JobId{1}, TaskId{7}, instance};
      catalog.add(instance, {attempt, Kind::out, from_unix_ns(9), 0, 10 + instance});
      catalog.add(instance, {attempt, Kind::err, from_unix_ns(5), 0, 1});
      if (instance < 4) catalog.add(instance, {attempt, Kind::end});
    }
    const StreamSummary summary = catalog.summary(3);
    EXPECT_EQ(std::tuple(summary.tasks, summary.open, summary.superseded), std::tuple(1U, 1U, 2U));
    EXPECT_EQ(summary.bytes, (StreamSummary::Sizes{14, 1}));
    EXPECT_EQ(summary.superseded_bytes, (StreamSummary::Sizes{21, 2}));
    ASSERT_EQ(catalog.chunks_by_time().size(), 2U);
    EXPECT_EQ(catalog.chunks_by_time().front()->record.size, 14U);
  } while (std::ranges::next_permutation(instances).found);
}

}  // namespace
}  // namespace towline::core::stream
