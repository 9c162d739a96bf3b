// Why tasks wait.
#pragma once

#include <optional>
#include <string>

#include "core/model/state.hpp"
#include "core/schedule/round.hpp"

namespace towline::core {

// Why no connected worker could run such a task even if it were idle, and no allocation queue could
// get one that can. Nothing if there are neither workers nor queues.
std::optional<std::string> why_never(Instant now, const Shape& shape, const Seats& seats,
                                     const State& state);

// Why the job is held up, if it is: none of its tasks is on a worker, or a machine has no room.
std::optional<std::string> why_waiting(Instant now, const Job& job, const Board& board,
                                       const State& state);

}  // namespace towline::core
