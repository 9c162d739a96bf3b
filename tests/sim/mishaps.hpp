// What the ordeals of fleets have in common: faults at random times, and for random spans.
#pragma once

#include <functional>
#include <vector>

#include "sim/timeline.hpp"
#include "sim/workload.hpp"

namespace towline::sim {

using Mishaps = std::vector<std::pair<const char*, std::function<void()>>>;

inline constexpr Duration kLongestMishap = 40s;

inline Duration draw_outage(Random& random) {
  return random.between(0s, any_of<Duration>(random, {1s, 10s, kLongestMishap}));
}

inline std::function<void()> for_a_while(Timeline& timeline, Instant& end) {
  return [&timeline, &end] { end = timeline.now() + draw_outage(timeline.random); };
}

// One to three times.
inline void sprinkle(Timeline& timeline, Duration over, const std::function<void()>& event) {
  for (std::uint64_t times = 1 + timeline.random.below(3); times > 0; --times) {
    timeline.after(timeline.random.between(0s, over), event);
  }
}

// Each seed has about a third of them.
inline void arm(Timeline& timeline, const Mishaps& mishaps, Duration over) {
  for (const auto& [name, inflict] : mishaps) {
    if (!timeline.random.one_in(3)) continue;
    sprinkle(timeline, over, [&timeline, name, inflict] {
      timeline.trace("fault: {}", name);
      inflict();
    });
  }
}

}  // namespace towline::sim
