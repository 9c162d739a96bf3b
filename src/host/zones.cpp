#include "host/zones.hpp"

#include <cstdlib>
#include <ctime>
#include <map>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::time_t kWeek = std::time_t{7} * 24 * 3600;
constexpr std::time_t kYear = 52 * kWeek;

std::int32_t offset_at(std::time_t time) {
  std::tm local{};
  ::localtime_r(&time, &local);
  return static_cast<std::int32_t>(local.tm_gmtoff);
}

// From a round time, so that requests which were made on different days are equal.
pb::Window find_shifts() {
  ::tzset();
  pb::Window window;
  const std::time_t start = std::time(nullptr) / kYear * kYear;
  std::int32_t offset = offset_at(start);
  window.add_shifts()->set_offset(offset);
  for (std::time_t week = start; week < start + (11 * kYear); week += kWeek) {
    if (offset_at(week + kWeek) == offset) continue;
    std::time_t before = week;
    std::time_t after = week + kWeek;
    while (after - before > 1) {
      const std::time_t middle = (before + after) / 2;
      (offset_at(middle) == offset ? before : after) = middle;
    }
    pb::Window::Shift& shift = *window.add_shifts();
    shift.set_at(after);
    shift.set_offset(offset = offset_at(after));
  }
  return window;
}

// The C library takes a zone that it does not know for UTC.
Result<pb::Window> find_shifts_in(const std::string& zone) {
  if (zone.empty()) return find_shifts();
  const std::string directory = io::environment_variable("TZDIR").value_or("/usr/share/zoneinfo");
  const auto rules = io::read_file(directory + "/" + zone, limits::kMiB);
  if (zone != "UTC" && (!rules || !rules->starts_with("TZif"))) {
    return fail("'{}' is no time zone in {}; one looks like Europe/Oslo", printable(zone),
                directory);
  }
  const auto ours = io::environment_variable("TZ");
  // NOLINTBEGIN(concurrency-mt-unsafe)
  ::setenv("TZ", zone.c_str(), 1);
  pb::Window window = find_shifts();
  ours ? ::setenv("TZ", ours->c_str(), 1) : ::unsetenv("TZ");
  // NOLINTEND(concurrency-mt-unsafe)
  ::tzset();
  return window;
}

}  // namespace

Result<> add_shifts(pb::Window& window) {
  static std::map<std::string, pb::Window> known;  // A job file can ask for each of its tasks.
  if (!known.contains(window.zone())) known[window.zone()] = TRY(find_shifts_in(window.zone()));
  *window.mutable_shifts() = known.at(window.zone()).shifts();
  return {};
}

}  // namespace towline::host
