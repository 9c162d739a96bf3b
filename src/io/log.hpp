// The log, on stderr. Only the event loop's thread may use it.
#pragma once

#include <fmt/format.h>

#include <string>

#include "base/note.hpp"
#include "base/time.hpp"

namespace towline::io {

// Lines below `level` are dropped. At first that is `info`.
void log_from(Level level);
bool is_logged(Level level);

void log(const Note& note);

template <class... Args>
void log(Level level, fmt::format_string<Args...> text, Args&&... args) {
  if (is_logged(level)) log({level, fmt::format(text, std::forward<Args>(args)...)});
}

// While one exists, lines are written by a thread, and dropped if too many pile up. A server or a
// worker must not stand still because its terminal is paused or its log is on a hung mount.
class BackgroundLog {
 public:
  BackgroundLog();
  BackgroundLog(const BackgroundLog&) = delete;
  BackgroundLog& operator=(const BackgroundLog&) = delete;
  // Waits briefly for the last lines.
  ~BackgroundLog();
};

// `pattern` is strftime's.
std::string format_utc(WallTime time, const char* pattern);
std::string format_local(WallTime time, const char* pattern);

}  // namespace towline::io
