#include "core/fleet/crews.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {

bool Crew::has_worked() const {
  const auto has_started = [](const Stint* each) { return each->last_started_at != WallTime{}; };
  return std::ranges::any_of(present, has_started) || std::ranges::any_of(departed, has_started);
}

void Crews::catch_up() {
  while (last_worker_ < state_.last_worker()) {
    const Stint* worker = state_.first_stint_from(successor(last_worker_));
    if (worker == nullptr) return;
    const std::string id{bare_id(worker->manager_job)};
    if (!id.empty()) by_id_[id].push_back(worker->id);
    last_worker_ = worker->id;
  }
}

Crew Crews::of(const QueueRecord& queue, const pb::Allocation& allocation) const {
  Crew crew;
  const std::vector<WorkerId>* ids = find_in(by_id_, bare_id(allocation.id()));
  if (ids == nullptr) return crew;
  for (const WorkerId id : *ids) {
    const Stint& worker = state_.stint_at(id);
    if (!belongs_to(worker, queue, allocation)) continue;
    if (worker.departure) {
      crew.departed.push_back(&worker);
    } else {
      crew.present.push_back(&state_.workers().at(id));
    }
  }
  return crew;
}

bool belongs_to(const Stint& worker, const QueueRecord& queue, const pb::Allocation& allocation) {
  return raw(worker.id) > allocation.after_worker() && worker.manager == queue.spec().manager() &&
         !allocation.id().empty() && bare_id(worker.manager_job) == bare_id(allocation.id());
}

}  // namespace towline::core
