#include "base/duration.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline {
namespace {

// Wide enough for any sum of parts, so that the limit is checked once.
using Nanoseconds = __int128;

struct Unit {
  std::string_view names;  // The first is the one that we print.
  Duration length;
  bool printed_as_word;
};

constexpr std::array kUnits{
    Unit{"year years y", 8766h, true},
    Unit{"month months M", 2'630'016s, true},
    Unit{"week weeks w", 168h, true},
    Unit{"day days d", 24h, true},
    Unit{"h hr hrs hour hours", 1h, false},
    Unit{"m min mins minute minutes", 1min, false},
    Unit{"s sec secs second seconds", 1s, false},
    Unit{"ms msec", 1ms, false},
    Unit{"us usec", 1us, false},
    Unit{"ns nsec", 1ns, false},
};

std::optional<Duration> unit_named(std::string_view name) {
  for (const Unit& unit : kUnits) {
    if (std::ranges::count(split(unit.names, ' '), name) > 0) return unit.length;
  }
  return std::nullopt;
}

std::optional<Nanoseconds> parse_clock(std::string_view text) {
  const auto fields = split(text, ':');
  if (fields.size() > 3) return std::nullopt;
  Nanoseconds seconds = 0;
  for (const std::string_view field : fields) {
    const auto value = parse_uint(field);
    if (!value) return std::nullopt;
    seconds = (seconds * 60) + *value;
  }
  return seconds * Duration{1s}.count();
}

std::optional<Nanoseconds> parse_units(std::string_view text) {
  if (text.empty()) return std::nullopt;
  Nanoseconds total = 0;
  while (!text.empty() && total <= limits::kDuration.count()) {
    std::uint64_t amount = 0;
    const auto [rest, error] = std::from_chars(text.begin(), text.end(), amount);
    if (error != std::errc{}) return std::nullopt;
    text = trim({rest, text.end()});
    const std::string_view name = text.substr(0, text.find_first_of("0123456789 \t"));
    const auto unit = unit_named(name);
    if (!unit) return std::nullopt;
    total += Nanoseconds{amount} * unit->count();
    text = trim(text.substr(name.size()));
  }
  return total;
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  auto total = parse_clock(trim(text));
  if (!total) total = parse_units(trim(text));
  if (!total) return fail("'{}' is not a duration; write it like 90s, 1h30m or 01:30:00", text);
  if (*total > limits::kDuration.count()) return fail("'{}' is over the limit of 100 years", text);
  return Duration{static_cast<std::int64_t>(*total)};
}

std::string format_duration(Duration span) {
  std::string text;
  for (const Unit& unit : kUnits) {
    const auto amount = span / unit.length;
    if (amount <= 0 || unit.names.starts_with("week")) continue;
    span -= amount * unit.length;
    text += fmt::format("{}{}{}{}", text.empty() ? "" : " ", amount, split(unit.names, ' ').front(),
                        unit.printed_as_word && amount > 1 ? "s" : "");
  }
  return text.empty() ? "0s" : text;
}

std::string format_roughly(Duration span) {
  Duration precision = 1ms;
  if (span >= 1min) precision = 1s;
  if (span >= 1h) precision = 1min;
  return format_duration(span - (span % precision));
}

}  // namespace towline
