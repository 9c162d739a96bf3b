// The log, on stderr.
#pragma once

#include <fmt/format.h>

#include <string>

#include "base/note.hpp"
#include "base/time.hpp"

namespace towline::io {

void enable_debug_log();
bool is_logged(Level level);

void log(const Note& note);

template <class... Args>
void log(Level level, fmt::format_string<Args...> text, Args&&... args) {
  if (is_logged(level)) log({level, fmt::format(text, std::forward<Args>(args)...)});
}

// `pattern` is strftime's.
std::string format_utc(WallTime time, const char* pattern);
std::string format_local(WallTime time, const char* pattern);

}  // namespace towline::io
