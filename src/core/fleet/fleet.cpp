#include "core/fleet/fleet.hpp"

#include <algorithm>

#include "core/fleet/batch/desk.hpp"
#include "core/fleet/cloud_desk.hpp"

namespace towline::core {
namespace {

// For workers to come back after a restart, and take the tasks that they have room for.
constexpr int kTicksAfterRestart = 2;

}  // namespace

Fleet::Fleet(Instant now, const State& state, FleetOwner& owner, FleetOptions options)
    : state_(state),
      owner_(owner),
      office_{state, owner, options.tuning, std::move(options.directory), Random{options.seed}},
      tasks_seen_(state.ready().tasks_arrived()) {
  office_.crews.catch_up();
  for (const auto& [id, record] : state_.queues().all()) {
    open_desk(now, id);
    for (const auto& [number, allocation] : record.open) {
      const Crew crew = office_.crews.of(record, allocation);
      if (crew.size() > 0) worker_news_.insert(crew.any().id);
    }
    office_.plan_by(now + (kTicksAfterRestart * office_.tuning.tick));
  }
}

Desk& Fleet::open_desk(Instant now, QueueId id) {
  const QueueRecord& record = state_.queues().all().at(id);
  office_.call_by(now);
  if (record.is_in_cloud()) {
    return *(desks_[id] = std::make_unique<CloudDesk>(now, office_, record));
  }
  return *(desks_[id] = std::make_unique<BatchDesk>(now, office_, record));
}

void Fleet::on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer) {
  dynamic_cast<BatchDesk&>(*desks_.at(QueueId{call.queue.id()})).on_answer(now, call, answer);
}

void Fleet::on_answer(Now now, const CloudCall& call, const CloudAnswer& answer) {
  dynamic_cast<CloudDesk&>(*desks_.at(QueueId{call.queue.id()})).on_answer(now, call, answer);
}

void Fleet::on_worker_news(WorkerId worker) {
  office_.crews.catch_up();
  if (!desks_.empty()) worker_news_.insert(worker);
}

void Fleet::hear_workers(Now now) {
  while (!worker_news_.empty()) {
    const WorkerId worker = worker_news_.extract(worker_news_.begin()).value();
    office_.plan_by(now.instant + office_.tuning.tick);
    if (const pb::Allocation* allocation = allocation_of(worker)) {
      desks_.at(QueueId{allocation->queue()})->on_worker(now, worker, *allocation);
    }
  }
}

void Fleet::settle(Now now) {
  if (desks_.empty()) return;
  const std::uint64_t tasks = state_.ready().tasks_arrived();
  if (std::exchange(tasks_seen_, tasks) != tasks) {
    office_.plan_by(now.instant + office_.tuning.tick);
  }

  if (is_due(office_.plan_at, now.instant)) {
    office_.plan_at = now.instant + office_.tuning.longest_delay;
    for (const auto& [id, plan] : make_plans(now)) desks_.at(id)->follow(now, plan);
  }
  if (!is_due(office_.call_at, now.instant)) return;
  office_.call_at.reset();
  for (auto next = desks_.begin(); next != desks_.end();) {
    const QueueId id = next->first;
    Desk& desk = *(next++)->second;
    desk.make_calls(now);
    if (state_.queues().all().at(id).is_listed() || !desk.is_clear()) continue;
    desks_.erase(id);
    pb::Fact fact;
    fact.set_dropped_queue(raw(id));
    owner_.record(now, std::move(fact));
  }
}

std::map<QueueId, QueuePlan> Fleet::make_plans(Now now) const {
  std::vector<Supply> supplies;
  for (const auto& [id, record] : state_.queues().all()) {
    if (record.is_listed()) supplies.push_back(desks_.at(id)->supply(now.instant));
  }
  return plan_fleet(now.wall, state_, supplies);
}

void Fleet::wind_down(Now now) {
  if (std::exchange(office_.is_winding_down, true)) return;
  for (auto& [id, desk] : desks_) desk->wind_down(now);
  office_.call_by(now.instant);
}

bool Fleet::awaits_others(WorkerId worker) const {
  const pb::Allocation* allocation = allocation_of(worker);
  return allocation != nullptr && desks_.at(QueueId{allocation->queue()})->is_gathering();
}

bool Fleet::is_busy() const {
  return std::ranges::any_of(desks_, [](const auto& entry) { return entry.second->is_busy(); });
}

std::vector<std::string> Fleet::leftovers() const {
  std::vector<std::string> left;
  for (const auto& [id, desk] : desks_) std::ranges::move(desk->leftovers(), back_inserter(left));
  return left;
}

const pb::Allocation* Fleet::allocation_of(WorkerId worker) const {
  const Stint& found = state_.stint_at(worker);
  if (found.manager_job.empty()) return nullptr;
  for (const auto& [id, record] : state_.queues().all()) {
    for (const auto& [number, allocation] : record.open) {
      if (belongs_to(found, record, allocation)) return &allocation;
    }
  }
  return nullptr;
}

}  // namespace towline::core
