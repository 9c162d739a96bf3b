#include "core/cards/window.hpp"

#include <algorithm>
#include <array>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

using Seconds = std::int64_t;

constexpr Seconds kMinute = 60;
constexpr Seconds kDay = kMinute * 60 * 24;
constexpr std::uint32_t kEveryDay = 0x7f;
constexpr std::array<std::string_view, 7> kDayNames{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

Seconds seconds_of(WallTime time) { return time.time_since_epoch() / 1s; }

// The first shift after `time`.
auto shift_after(const pb::Window& window, Seconds time) {
  return std::upper_bound(window.shifts().begin(), window.shifts().end(), time,
                          [](Seconds when, const auto& shift) { return when < shift.at(); });
}

// A week is added, so that it is never negative.
Seconds to_local(const pb::Window& window, Seconds time) {
  const auto next = shift_after(window, time);
  if (window.shifts().empty()) return time + (7 * kDay);
  return time + (7 * kDay) + (next == window.shifts().begin() ? next : next - 1)->offset();
}

// From Monday. 1970 began on a Thursday.
std::size_t weekday_of(Seconds local) { return static_cast<std::size_t>((local / kDay) + 3) % 7; }

bool is_open_at(const pb::Window& window, Seconds time) {
  const Seconds since_opening = to_local(window, time) - (window.opens() * kMinute);
  const Seconds length = (((Seconds{window.closes()} - window.opens()) * kMinute) + kDay) % kDay;
  const std::uint32_t days = window.days() != 0 ? window.days() : kEveryDay;
  return since_opening % kDay < length && ((days >> weekday_of(since_opening)) & 1U) != 0;
}

std::optional<std::uint32_t> parse_time_of_day(std::string_view text) {
  if (text.size() != 5 || text[2] != ':') return std::nullopt;
  const auto hour = parse_uint(text.substr(0, 2));
  const auto minute = parse_uint(text.substr(3));
  if (!hour || !minute || *hour > 23 || *minute > 59) return std::nullopt;
  return (*hour * 60) + *minute;
}

Result<std::uint32_t> parse_day(std::string_view text) {
  for (std::uint32_t day = 0; day < kDayNames.size(); ++day) {
    if (text.size() >= 3 && kDayNames.at(day).starts_with(in_lower_case(text))) return day;
  }
  return fail("'{}' is no day; days look like mon-fri or sat,sun", printable(text));
}

Result<std::uint32_t> parse_days(std::string_view text) {
  std::uint32_t days = 0;
  for (const std::string_view range : split(text, ',')) {
    const std::size_t dash = range.find('-');
    const std::uint32_t last = TRY(parse_day(range.substr(dash + 1)));
    std::uint32_t day = TRY(parse_day(range.substr(0, dash)));
    for (; day != last; day = (day + 1) % 7) days |= 1U << day;
    days |= 1U << last;
  }
  return days;
}

std::string clock_text(Seconds minutes) {
  return fmt::format("{:02}:{:02}", minutes / 60, minutes % 60);
}

}  // namespace

Result<pb::Window> parse_window(std::string_view text) {
  std::vector<std::string_view> words = split(trim(text), ' ');
  std::erase(words, "");
  pb::Window window;
  if (words.size() > 1 && !words.front().contains(':') && words.front().front() > '9') {
    window.set_days(TRY(parse_days(words.front())));
    words.erase(words.begin());
  }
  const auto ends = split(words.empty() ? "" : words.front(), '-');
  const auto opens = parse_time_of_day(ends.front());
  const auto closes = parse_time_of_day(ends.back());
  if (ends.size() != 2 || words.size() > 2 || !opens || !closes) {
    return fail(
        "'{}' is no window; one looks like 23:00-07:00 or 'mon-fri 18:00-08:00 Europe/Oslo', with "
        "times from 00:00 to 23:59",
        printable(text));
  }
  window.set_opens(*opens);
  window.set_closes(*closes);
  if (words.size() == 2) window.set_zone(std::string{words.back()});
  TRY(validate(window));
  return window;
}

Result<> validate(const pb::Window& window) {
  if (window.opens() == window.closes()) {
    return fail("a window cannot close when it opens; for a whole day, write 00:00-23:59");
  }
  // Shifts that came more often could keep a window from ever changing.
  Seconds earliest_next = 0;
  const auto is_sane = [&](const pb::Window::Shift& shift) {
    return shift.at() < UINT32_MAX &&
           std::exchange(earliest_next, shift.at() + kDay) <= shift.at() &&
           std::abs(Seconds{shift.offset()}) <= kDay;
  };
  if (std::max(window.opens(), window.closes()) * kMinute >= kDay || window.days() > kEveryDay ||
      std::cmp_greater(window.shifts_size(), limits::kZoneShifts) ||
      window.zone().size() > limits::kQueueNameBytes ||
      !std::ranges::all_of(window.shifts(), is_sane)) {
    return fail("the window is malformed");
  }
  return {};
}

std::string describe(const pb::Window& window) {
  std::string text;
  for (std::uint32_t day = 0; day < kDayNames.size(); ++day) {
    if (((window.days() >> day) & 1U) == 0) continue;
    text += fmt::format("{}{:.3}", text.empty() ? "" : ",", kDayNames.at(day));
  }
  return fmt::format("{}{}{}-{}{}{}", text, text.empty() ? "" : " ", clock_text(window.opens()),
                     clock_text(window.closes()), window.zone().empty() ? "" : " ", window.zone());
}

bool is_open(const pb::Window& window, WallTime time) {
  return is_open_at(window, seconds_of(time));
}

// It can change only where the clock shows one of its ends, or is set.
WallTime next_change(const pb::Window& window, WallTime time) {
  Seconds when = seconds_of(time);
  for (const bool was_open = is_open_at(window, when); is_open_at(window, when) == was_open;) {
    const Seconds of_day = to_local(window, when) % kDay;
    Seconds step = kDay;
    for (const Seconds minutes : {window.opens(), window.closes()}) {
      step = std::min(step, (((minutes * kMinute) - of_day + kDay - 1) % kDay) + 1);
    }
    const auto shift = shift_after(window, when);
    when = shift != window.shifts().end() ? std::min(when + step, shift->at()) : when + step;
  }
  return WallTime{std::chrono::seconds{when}};
}

std::string local_time(const pb::Window& window, WallTime time) {
  const Seconds local = to_local(window, seconds_of(time));
  const std::string_view day = kDayNames.at(weekday_of(local));
  return fmt::format("{}{} {}", static_cast<char>(day.front() - 'a' + 'A'), day.substr(1, 2),
                     clock_text(local % kDay / kMinute));
}

}  // namespace towline::core
