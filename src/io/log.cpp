#include "io/log.hpp"

#include <unistd.h>

#include <array>
#include <ctime>

#include "base/ids.hpp"
#include "base/text.hpp"
#include "io/fd.hpp"
#include "io/system.hpp"

namespace towline::io {
namespace {

bool debug_enabled = false;

std::string format_time(WallTime time, const char* pattern, decltype(&::gmtime_r) break_down) {
  const std::time_t seconds = time.time_since_epoch() / 1s;
  std::tm parts{};
  break_down(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

}  // namespace

void enable_debug_log() { debug_enabled = true; }

bool is_logged(Level level) { return level != Level::debug || debug_enabled; }

void log(const Note& note) {
  if (!is_logged(note.level)) return;
  constexpr std::array kNames{"DEBUG", "INFO", "WARN", "ERROR"};
  const WallTime time = now().wall;
  const std::string seconds = format_utc(time, "%FT%T");
  const char* level = kNames.at(raw(note.level));
  const std::string prefix = debug_enabled ? fmt::format("[{}.{:03}Z {} towline]", seconds,
                                                         time.time_since_epoch() % 1s / 1ms, level)
                                           : fmt::format("{}Z {}", seconds, level);
  std::ignore = write_all(STDERR_FILENO, fmt::format("{} {}\n", prefix, printable(note.text)));
}

std::string format_utc(WallTime time, const char* pattern) {
  return format_time(time, pattern, ::gmtime_r);
}

std::string format_local(WallTime time, const char* pattern) {
  return format_time(time, pattern, ::localtime_r);
}

}  // namespace towline::io
