// Why tasks wait.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "core/model/state.hpp"
#include "core/schedule/round.hpp"

namespace towline::core {

struct Reason {
  std::string_view kind;  // docs/why.md lists them.
  std::string text;
  QueueId queue{};  // One that could get workers for such tasks.
};

// Why no connected worker could run such a task even if it were idle, and no allocation queue could
// get one that can. Nothing if there are neither workers nor queues.
std::optional<std::string> why_never(Instant now, const Shape& shape, const Seats& seats,
                                     const State& state);

// For a task that waits while a worker still hosts an agent of it.
Reason why_hosted(WorkerId host, TaskId task);

// Each gives nothing unless it is what holds the tasks up: a hold or other jobs; a window, cards or
// the lack of a worker that could run them.
std::optional<Reason> why_shut(const Job& job);
std::optional<Reason> why_unservable(Instant now, JobId job, const Shape& shape, const Board& board,
                                     const State& state);
// And for all others, their competitors. Nothing if the planner should have placed them.
std::optional<Reason> why_unplaced(Instant now, JobId job, const Lot& lot, const Board& board,
                                   const State& state);

// Why the job is held up, if it is: none of its tasks is on a worker, or a machine has no room.
// This one is cheap enough for a list.
std::optional<std::string> why_waiting(Instant now, const Job& job, const Board& board,
                                       const State& state);

// Whether enough of the open seats of one group are such, for one task of that variant.
template <class IsSuch>
bool are_enough(const Seats& seats, const Variant& variant, const IsSuch& is_such) {
  std::map<std::string_view, std::uint32_t> by_group;
  return std::ranges::any_of(seats, [&](const auto& entry) {
    const Seat& seat = entry.second;
    return seat.is_open && is_such(seat) &&
           ++by_group[seat.worker->config.group()] >= variant.nodes;
  });
}

QueueId first_able_queue(const Shape& shape, const State& state);
std::string describe_obstacle(const Seat& seat);

}  // namespace towline::core
