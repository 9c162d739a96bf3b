#include "app/cli/input/entries.hpp"
#include "app/cli/run/meter.hpp"
#include "base/text.hpp"
#include "core/model/placeholders.hpp"
#include "unit/property.hpp"

namespace towline::app {
namespace {

using namespace std::string_literals;

TEST(Placeholders, AreFilledOnceAndOnlyIfKnown) {
  const auto expanded = [](std::string_view text) {
    return core::expand(text, {{"A", "%{B}"}, {"B", "b"}, {}});
  };
  EXPECT_EQ(expanded("%{A}/%{B}"), "%{B}/b");
  EXPECT_EQ(expanded("%{C} %{} %{A %{B}} }%{B"), "%{C} %{} %{A b} }%{B");
  for_all([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::element('%', '{', '}', 'x'));
    RC_ASSERT(core::expand(text, {{"A", "a"}}) == text);
  });
}

TEST(Entries, AreTheLinesWhateverEndsThem) {
  for_all([] {
    const auto line = rc::gen::container<std::string>(rc::gen::element('a', ' ', '\t', '\xff'));
    const auto lines = *rc::gen::container<std::vector<std::string>>(line);
    const std::string line_end = *rc::gen::element("\n"s, "\r\n"s, "\r"s);
    std::string text;
    std::string block;
    for (const std::string& each : lines) {
      text += each + line_end;
      block += each + '\0';
    }
    if (!lines.empty() && !lines.back().empty() && *rc::gen::arbitrary<bool>()) {
      text.resize(text.size() - line_end.size());
    }
    const Entries entries = entries_from_lines(text, "file").value();
    RC_ASSERT(entries.block == block && entries.count == lines.size());
  });
}

TEST(Entries, AreDecodedFromUtf16) {
  EXPECT_EQ(decode_text("\xff\xfe"
                        "a\0\xe9\0\xe5\x65\x3d\xd8\x00\xde"s,
                        "file")
                .value(),
            "aé日😀");
  EXPECT_EQ(decode_text("\xfe\xff\0a"s, "file").value(), "a");
  EXPECT_FALSE(decode_text("\xff\xfe\x3d\xd8"s, "file"));
}

TEST(Entries, AreCompactJsonWithSortedKeys) {
  const Entries entries =
      entries_from_json(R"([ [], [1, [2]], {"b": {}, "a": "é\u0000"}, null ])", "file").value();
  EXPECT_EQ(entries.block, "[]\0[1,[2]]\0{\"a\":\"é\\u0000\",\"b\":{}}\0null\0"s);
  for (const char* text : {"", "3", "{}", "[1", "[1] 2", "[1e999]"}) {
    EXPECT_FALSE(entries_from_json(text, "file")) << text;
  }
}

TEST(Entries, ThatMayNotBeMeantAreDoubted) {
  EXPECT_EQ(entries_from_lines("a\n b\n", "file").value().doubt, "");
  EXPECT_TRUE(
      entries_from_lines("a\nb\n\n", "file").value().doubt.starts_with("Line 3 of file is blank"));
  EXPECT_TRUE(entries_from_lines("a \r\n", "file")
                  .value()
                  .doubt.starts_with("Line 1 of file ends in a space"));
  EXPECT_EQ(entries_from_json("[6.02e23, 0.12345678901234567890123]", "file").value().doubt, "");
  EXPECT_TRUE(
      entries_from_json("[[12345678901234567890123]]", "file").value().doubt.contains("rounded"));
}

TEST(Meter, GivesRateAndTimeLeftInAnyWidth) {
  pb::TaskCounts counts;
  counts.set_finished(45);
  counts.set_failed(5);
  counts.set_waiting(350);
  Meter meter{Instant{}};
  EXPECT_EQ(meter.line(Instant{10s}, counts, 48, false),
            "[##......] 50/400, 5 failed, 5.0/s, 1m 10s left");
  for (std::size_t columns = 1; columns < 100; ++columns) {
    EXPECT_LT(meter.line(Instant{10s}, counts, columns, false).size(), columns);
  }
}

}  // namespace
}  // namespace towline::app
