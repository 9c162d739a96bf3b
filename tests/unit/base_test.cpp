#include <algorithm>
#include <set>

#include "base/duration.hpp"
#include "base/id_set.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "unit/property.hpp"

namespace towline {
namespace {

TEST(IdSet, ReadsRangesStepsAndLists) {
  EXPECT_EQ(IdSet::parse("3-12:4").value().to_string(), "3-11:4");
  EXPECT_EQ(IdSet::parse(" 15, 2-10:2 ").value().to_string(), "2-10:2,15");
  EXPECT_EQ(IdSet::parse("1-9:2,2-10:2").value().to_string(), "1-10");
  EXPECT_EQ(IdSet::parse("1-10_000").value().size(), 10'000U);
  EXPECT_EQ(IdSet::parse("0-4294967295").value().size(), 1ULL << 32U);
}

TEST(IdSet, RefusesWhatIsNotOne) {
  for (const char* text :
       {"", "1,", "a", "-1", "1-", "1-2-3", "5:1", "1-3:5", "1-3:0", "1-3:1:1", "2-1", "1-4,4",
        "0-8:2,0-8:4", "4294967296", "_1", "1 2", "0-4000000000:2,1-4000000000:2"}) {
    EXPECT_FALSE(IdSet::parse(text)) << text;
  }
}

TEST(IdSet, AgreesWithAPlainSet) {
  for_all([] {
    std::vector<IdRange> ranges(*rc::gen::inRange<std::size_t>(0, 4));
    std::multiset<std::uint32_t> ids;
    const std::uint32_t base = *rc::gen::element(0U, UINT32_MAX - 200);
    for (IdRange& range : ranges) {
      range.first = base + *rc::gen::inRange(0U, 150U);
      range.last = range.first + *rc::gen::inRange(0U, 52U);
      range.step = *rc::gen::inRange(1U, 9U);
      for (std::uint64_t id = range.first; id <= range.last; id += range.step) {
        ids.insert(static_cast<std::uint32_t>(id));
      }
    }
    const auto set = IdSet::of(ranges);
    RC_ASSERT(set.has_value() == (std::ranges::adjacent_find(ids) == ids.end()));
    if (!set) return;

    RC_ASSERT(set->size() == ids.size());
    std::uint64_t below = 0;
    for (std::uint64_t wide = base; wide <= base + 200ULL; ++wide) {
      const auto id = static_cast<std::uint32_t>(wide);
      RC_ASSERT(set->count_below(id) == below && set->below(id).size() == below);
      RC_ASSERT(set->contains(id) == ids.contains(id));
      if (ids.contains(id)) RC_ASSERT(set->at(below++) == id);
    }
    if (set->empty()) return;
    RC_ASSERT(std::ranges::equal(IdSet::parse(set->to_string())->ranges(), set->ranges()));
  });
}

TEST(Durations, ReadsClocksAndUnits) {
  EXPECT_EQ(parse_duration("90").value(), 90s);
  EXPECT_EQ(parse_duration("5:30").value(), 330s);
  EXPECT_EQ(parse_duration("48:00:99").value(), 48h + 99s);
  EXPECT_EQ(parse_duration("1h30m").value(), 90min);
  EXPECT_EQ(parse_duration("2days 4 h").value(), 52h);
  EXPECT_EQ(parse_duration("3600sec").value(), 1h);
  for (const char* text :
       {"", "h", "1.5h", "-1s", "1h30", "1:2:3:4", "1x", "101y", "18446744073709551615y"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Durations, AreWrittenWithoutZeroParts) {
  EXPECT_EQ(format_duration(26h + 3min + 4500ms), "1day 2h 3m 4s 500ms");
  EXPECT_EQ(format_duration(0s), "0s");
  EXPECT_EQ(format_roughly(1h + 61s), "1h 1m");
  EXPECT_EQ(format_roughly(1500100us), "1s 500ms");
}

TEST(Durations, ReadBackAsWritten) {
  for_all([](std::uint64_t number) {
    const Duration span = Duration{number >> 1U} % limits::kDuration;
    RC_ASSERT(parse_duration(format_duration(span)).value() == span);
  });
}

TEST(Text, PrintableHasNoControlCharacters) {
  EXPECT_EQ(printable("é\x1b[2J\xc2\x9b\xff\n日"), "é\\x1b[2J\\xc2\\x9b\\xff\n日");
  for_all([](const std::string& text) {
    const std::string shown = printable(text);
    RC_ASSERT(
        std::ranges::none_of(shown, [](unsigned char byte) { return byte < ' ' && byte != '\n'; }));
    RC_ASSERT(printable(shown) == shown);
    RC_ASSERT(display_width(shown) <= shown.size());
  });
}

TEST(Text, IsCutBetweenCharacters) {
  EXPECT_EQ(head("aéb", 2), "a");
  EXPECT_EQ(tail("aéb", 2), "b");
  EXPECT_EQ(display_width("é日a"), 4U);
}

}  // namespace
}  // namespace towline
