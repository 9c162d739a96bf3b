// Durations as people write and read them.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"

namespace towline {

// Either [[HH:]MM:]SS, or amounts with units: "1h30m", "2days 4h".
Result<Duration> parse_duration(std::string_view text);

// "1day 2h 3m 4s 500ms", without the parts that are zero.
std::string format_duration(Duration span);

// Like format_duration, less precise the longer the span is.
std::string format_roughly(Duration span);

}  // namespace towline
