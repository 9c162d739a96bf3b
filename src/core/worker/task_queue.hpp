// The tasks that wait on a worker.
#pragma once

#include <map>

#include "core/worker/launch.hpp"

namespace towline::core {

struct QueuedTask {
  Assignment task;
  Instant since;
};

using QueueRank = std::pair<std::int32_t, bool>;  // The priority, and whether it is needed at once.
using TaskQueue = std::multimap<QueueRank, QueuedTask, std::greater<>>;  // Then by arrival.

}  // namespace towline::core
