// A sprint is a row of very short tasks that one shepherd runs back to back on the same resources,
// with no word to the worker in between. That word would cost a third as much as `/bin/true`.
//
// The worker looks now and then how far it has come, and lines up more. It ends with the first task
// that does not succeed quickly, with the last, or when the worker cuts it. Those before that task
// are its laps. The task itself is then like any other, and those after it will not start.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "launch.pb.h"

namespace towline::core {

enum class SprintId : std::uint64_t {};

inline constexpr std::size_t kMostInSprint = 256;       // Tasks that are not known to have ended.
inline constexpr std::size_t kMostSprintBytes = 65536;  // In the followers of those.
// So short that a worker under a manager would not doubt its end.
inline constexpr Duration kLongestLap = 20ms;
// Between two looks, the worker does not know which task runs, and can neither report nor time it.
inline constexpr Duration kLongestUnseen = 50ms;

// Tasks for the end of a sprint's row.
struct SprintLineup {
  SprintId sprint{};
  std::vector<Attempt> attempts;
  std::string followers;  // One for each; see follower.hpp.
};

struct SprintStart {
  Attempt first;
  pb::Launch launch;
  SprintLineup lineup;
};

// To be carried out in this order. A sprint that has ended meanwhile is passed over.
struct SprintOrders {
  // Answer each with on_sprint_end(), and then with on_exit() for the task that it ended with.
  std::vector<SprintStart> starts;
  std::vector<SprintLineup> lineups;
  bool looks = false;  // Answer with on_laps() for every sprint.
};

struct Lap {
  Duration ran_for{};
  float cpu_seconds = 0;
  std::uint32_t peak_kib = 0;
};

// Whether the next task of a sprint may follow one that ended so.
bool is_lap(const pb::Outcome& outcome, Duration ran_for);

}  // namespace towline::core
