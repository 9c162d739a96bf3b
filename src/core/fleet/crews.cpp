#include "core/fleet/crews.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {

bool Crew::has_worked() const {
  const auto has_started = [](const WorkerRecord* each) {
    return each->last_started_at != WallTime{};
  };
  return std::ranges::any_of(present, has_started) || std::ranges::any_of(departed, has_started);
}

void Crews::catch_up() {
  const auto& workers = state_.workers();
  for (auto each = workers.upper_bound(last_worker_); each != workers.end(); ++each) {
    const std::string id{bare_id(each->second.config.manager_job())};
    if (!id.empty()) by_id_[id].push_back(each->first);
    last_worker_ = each->first;
  }
}

Crew Crews::of(const QueueRecord& queue, const pb::Allocation& allocation) const {
  Crew crew;
  const std::vector<WorkerId>* ids = find_in(by_id_, bare_id(allocation.id()));
  if (ids == nullptr) return crew;
  for (const WorkerId id : *ids) {
    const WorkerRecord& worker = state_.workers().at(id);
    if (!belongs_to(worker, queue, allocation)) continue;
    (worker.departure ? crew.departed : crew.present).push_back(&worker);
  }
  return crew;
}

bool belongs_to(const WorkerRecord& worker, const QueueRecord& queue,
                const pb::Allocation& allocation) {
  return raw(worker.id) > allocation.after_worker() &&
         worker.config.manager() == queue.spec().manager() && !allocation.id().empty() &&
         bare_id(worker.config.manager_job()) == bare_id(allocation.id());
}

}  // namespace towline::core
