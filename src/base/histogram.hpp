// Counts of durations, in buckets whose bounds people find round.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "base/time.hpp"

namespace towline {

struct Histogram {
  // Each belongs to its bucket. Journals store counts by position, so these must never change.
  static constexpr auto kBounds = std::to_array<Duration>(
      {100us, 200us, 500us, 1ms,  2ms,  5ms,  10ms,  20ms,  50ms, 100ms, 200ms, 500ms, 1s,  2s,
       5s,    10s,   20s,   1min, 2min, 5min, 10min, 20min, 1h,   2h,    5h,    10h,   24h, 48h});

  void add(Duration span) {
    ++counts.at(
        static_cast<std::size_t>(std::ranges::lower_bound(kBounds, span) - kBounds.begin()));
    seconds += to_seconds(span);
  }

  [[nodiscard]] std::uint64_t total() const { return std::reduce(counts.begin(), counts.end()); }

  std::array<std::uint64_t, kBounds.size() + 1> counts{};  // The last has what is longer.
  double seconds = 0;
};

}  // namespace towline
