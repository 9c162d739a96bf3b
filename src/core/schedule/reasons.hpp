// Why tasks wait.
#pragma once

#include <optional>
#include <string>

#include "core/model/state.hpp"
#include "core/schedule/seat.hpp"

namespace towline::core {

// Why none of the connected workers could run such a task even if it were idle. Nothing if one
// could, or if there are none.
std::optional<std::string> why_never(Instant now, const Shape& shape, const Seats& seats,
                                     const Shapes& shapes);

// Why the job is held up, if it is: none of its tasks is on a worker, or a machine has no room.
std::optional<std::string> why_waiting(Instant now, const Job& job, const Seats& seats,
                                       const Shapes& shapes);

}  // namespace towline::core
