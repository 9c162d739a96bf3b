#include "core/fleet/plan.hpp"

#include <algorithm>
#include <ranges>

#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

using Reason = QueuePlan::Reason;

// What the queue's limits leave.
struct Room {
  explicit Room(const QueueRecord& record)
      : allocations(record.limits().backlog()), nodes(worker_cap(record.limits())) {
    for (const auto& [number, allocation] : record.open) {
      if (allocation.started_at() == 0) --allocations;
      nodes -= allocation.nodes();
    }
  }

  void release(const pb::Allocation& allocation) {
    if (allocation.started_at() == 0) ++allocations;
    nodes += allocation.nodes();
  }

  std::int64_t allocations;
  std::int64_t nodes;
};

std::set<std::uint32_t> find_excess(const Supply& supply) {
  const pb::QueueLimits& limits = supply.record->limits();
  std::set<std::uint32_t> excess;
  Room room{*supply.record};
  for (const auto& [number, allocation] : supply.record->open) {
    if (allocation.is_unwanted() || has_ended(allocation)) room.release(allocation);
  }
  for (const Supply::Arrival& arrival : std::views::reverse(supply.arrivals)) {
    const pb::Allocation& allocation = *arrival.allocation;
    const bool is_too_large = span_from(allocation.life()) > worker_life(limits) ||
                              allocation.nodes() > limits.max_workers_per_alloc();
    if (!is_waiting(allocation) || (!is_too_large && room.allocations >= 0 && room.nodes >= 0)) {
      continue;
    }
    excess.insert(allocation.number());
    room.release(allocation);
  }
  return excess;
}

void count_arrivals(const Supply& supply, bool late_ones, Prospect prospect, Demand& demand,
                    QueuePlan& plan) {
  for (const auto& [allocation, missing, is_late] : supply.arrivals) {
    if (is_late != late_ones || plan.excess.contains(allocation->number())) continue;
    prospect.life = span_from(allocation->life());
    prospect.most_nodes = allocation->nodes();
    while (const std::uint32_t nodes = demand.take_gang(prospect)) prospect.most_nodes -= nodes;
    const std::uint32_t filled = demand.fill(prospect, std::min(missing, prospect.most_nodes));
    if (filled > 0 || prospect.most_nodes < allocation->nodes()) {
      plan.is_needed = true;
    } else if (is_waiting(*allocation)) {
      plan.surplus.insert(allocation->number());
    }
  }
}

// A multi-node task that the cap holds back holds back the others too, or it would never get room.
Reason ask_for_more(const Supply& supply, const Prospect& prospect, Demand& demand,
                    QueuePlan& plan) {
  if (!demand.has_any_for(prospect)) return Reason::taken;
  plan.is_needed = true;
  Room room{*supply.record};
  if (room.nodes <= 0) return Reason::at_cap;
  if (room.allocations <= 0) return Reason::backlog_full;
  for (; room.allocations > 0 && room.nodes > 0; --room.allocations) {
    if (Demand{demand}.take_gang(prospect) > room.nodes) {
      return plan.nodes > 0 ? Reason::wanted : Reason::at_cap;
    }
    std::uint32_t nodes = demand.take_gang(prospect);
    if (nodes == 0) {
      nodes = demand.fill(prospect, std::min<std::int64_t>(prospect.most_nodes, room.nodes));
    }
    if (nodes == 0) break;
    if (plan.nodes == 0) plan.nodes = nodes;
    room.nodes -= nodes;
  }
  return plan.nodes > 0 ? Reason::wanted : Reason::underused;
}

// Multi-node tasks go first, and to the idle instances first. Gives how many stay without a task.
std::uint32_t count_instances(const Supply::Instances& instances, Prospect prospect, Demand& demand,
                              QueuePlan& plan) {
  const std::uint32_t largest_gang = prospect.most_nodes;
  const std::uint32_t all = instances.coming + instances.idle;
  std::uint32_t spare = all;
  for (std::uint32_t nodes = 1; nodes > 0; spare -= nodes) {
    prospect.most_nodes = std::min(largest_gang, spare);
    nodes = demand.take_gang(prospect);
  }
  spare -= demand.fill(prospect, std::min(instances.coming, spare));
  plan.is_needed = spare < all;
  return spare;
}

Reason ask_for_instances(const Supply::Instances& instances, std::uint32_t spare,
                         const Prospect& prospect, Demand& demand, QueuePlan& plan) {
  if (!demand.has_any_for(prospect)) return Reason::taken;
  plan.is_needed = true;
  const std::uint32_t room = std::min(instances.under_cap, instances.under_backlog);
  if (room == 0) return instances.under_cap == 0 ? Reason::at_cap : Reason::backlog_full;
  std::uint64_t for_gangs = 0;
  for (std::uint32_t nodes = 1; nodes > 0 && for_gangs < std::uint64_t{spare} + room;) {
    for_gangs += nodes = demand.take_gang(prospect);
  }
  plan.nodes = std::min<std::uint64_t>(for_gangs - std::min<std::uint64_t>(for_gangs, spare), room);
  plan.nodes += demand.fill(prospect, room - plan.nodes);
  if (plan.nodes > 0) return Reason::wanted;
  return for_gangs > 0 ? Reason::taken : Reason::underused;
}

}  // namespace

std::map<QueueId, QueuePlan> plan_fleet(WallTime now, const State& state,
                                        const std::vector<Supply>& supplies) {
  const Demand everything{state.ready(), now};
  Demand demand = everything;
  std::map<QueueId, QueuePlan> plans;
  std::map<QueueId, std::uint32_t> spares;
  for (const Supply& supply : supplies) {
    const Prospect prospect = prospect_of(*supply.record, state.shapes());
    QueuePlan& plan = plans[supply.record->id()];
    if (supply.instances) {
      spares[supply.record->id()] = count_instances(*supply.instances, prospect, demand, plan);
      continue;
    }
    plan.excess = find_excess(supply);
    count_arrivals(supply, false, prospect, demand, plan);
    // A late one keeps its place in line for as long as any task could use it.
    Demand all = everything;
    count_arrivals(supply, true, prospect, all, plan);
  }
  for (const Supply& supply : supplies) {
    const Prospect prospect = prospect_of(*supply.record, state.shapes());
    QueuePlan& plan = plans.at(supply.record->id());
    plan.may_launch = supply.may_launch;
    if (!everything.has_any_for(prospect)) {
      plan.reason = state.ready().empty() ? Reason::no_tasks : Reason::no_fit;
      continue;
    }
    Demand rest = demand;
    QueuePlan ignored{.excess = plan.excess};
    count_arrivals(supply, true, prospect, rest, ignored);
    plan.reason = supply.instances
                      ? ask_for_instances(*supply.instances, spares.at(supply.record->id()),
                                          prospect, rest, plan)
                      : ask_for_more(supply, prospect, rest, plan);
    if (supply.may_launch && !std::ranges::any_of(supply.arrivals, &Supply::Arrival::is_late)) {
      demand = std::move(rest);
    }
  }
  return plans;
}

}  // namespace towline::core
