// Time as values. Nothing here reads a clock: see io/system.hpp for that.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace towline {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;

struct MonotonicEpoch {};
struct UnixEpoch {};

// For deadlines. It means nothing to another machine or after a reboot, so it is never stored.
using Instant = std::chrono::time_point<MonotonicEpoch, Duration>;

// For people to read. It can jump, so no deadline depends on it.
using WallTime = std::chrono::time_point<UnixEpoch, Duration>;

struct Now {
  Instant instant;
  WallTime wall;
};

using Deadline = std::optional<Instant>;

constexpr Deadline earliest(std::initializer_list<Deadline> deadlines) {
  Instant first = Instant::max();
  for (const Deadline& deadline : deadlines) {
    if (deadline && *deadline < first) first = *deadline;
  }
  return first == Instant::max() ? Deadline{} : first;
}

constexpr bool is_due(Deadline deadline, Instant now) { return deadline && *deadline <= now; }

constexpr std::int64_t to_unix_ns(WallTime time) { return time.time_since_epoch().count(); }
constexpr WallTime from_unix_ns(std::int64_t ns) { return WallTime{Duration{ns}}; }

inline constexpr Duration kLongestSpan = 100 * 8766h;

// For nanoseconds from a peer or a disk. Whatever they are, adding them to a time cannot overflow.
constexpr Duration span_from(std::int64_t ns) {
  const Duration span{ns};
  if (span > kLongestSpan) return kLongestSpan;
  return span < Duration{} ? Duration{} : span;
}

constexpr double to_seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace towline
