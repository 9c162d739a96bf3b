// A sprint is a row of very short tasks that one shepherd runs back to back on the same resources,
// with no word to the worker in between. That word would cost a third as much as `/bin/true`.
//
// It ends with the first task that does not succeed quickly, with the last, or when the worker cuts
// it. Those before that task are its laps. The task itself is then like any other, and those after
// it have not started and will not.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "launch.pb.h"

namespace towline::core {

inline constexpr std::size_t kMostInSprint = 64;
// So short that a worker under a manager would not doubt its end.
inline constexpr Duration kLongestLap = 20ms;

struct SprintStart {
  std::vector<Attempt> attempts;
  pb::Launch launch;  // Of the first, with the others as its `followers`.
};

struct Lap {
  Duration ran_for{};
  float cpu_seconds = 0;
  std::uint32_t peak_kib = 0;
};

// Whether the next task of a sprint may follow one that ended so.
bool is_lap(const pb::Outcome& outcome, Duration ran_for);

}  // namespace towline::core
