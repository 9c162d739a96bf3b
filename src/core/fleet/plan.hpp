// Shares the ready tasks out among the allocations that are on their way and those that could be
// asked for. It changes nothing.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/model/state.hpp"

namespace towline::core {

struct Supply {
  // Of an allocation whose workers are still to register.
  struct Arrival {
    const pb::Allocation* allocation = nullptr;
    std::uint32_t missing = 0;
    bool is_late = false;  // It may never start, so other queues do not count on it.
  };

  // Of a queue that launches single instances, any of which can work with any other.
  struct Instances {
    std::uint32_t coming = 0;
    std::uint32_t idle = 0;
    std::uint32_t under_cap = 0;  // How many more its limits leave.
    std::uint32_t under_backlog = 0;
  };

  const QueueRecord* record = nullptr;
  std::vector<Arrival> arrivals;       // The likeliest to come first.
  bool may_launch = false;             // If not, what it would take is left for other queues.
  std::optional<Instances> instances;  // In place of arrivals.
};

struct QueuePlan {
  enum class Reason : std::uint8_t {
    wanted,
    no_tasks,
    no_fit,
    taken,  // By allocations on their way, or by other queues.
    underused,
    backlog_full,
    at_cap,
  };

  std::uint32_t nodes = 0;  // For the next allocation. With none, `reason` tells why.
  bool may_launch = false;
  Reason reason = Reason::no_tasks;
  std::set<std::uint32_t> surplus;  // Allocations that wait, and that no task waits for.
  std::set<std::uint32_t> excess;   // Those that wait, and are beyond limits that were lowered.
  bool is_needed = false;           // Some task waits for it.
};

std::map<QueueId, QueuePlan> plan_fleet(WallTime now, const State& state,
                                        const std::vector<Supply>& supplies);

}  // namespace towline::core
