// Which workers have an agent for which attempt. A task is not ready while any has one for it, so
// no process of one attempt is left anywhere when the next starts.
#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/state.hpp"

namespace towline::core {

void State::on_hosted(const pb::Fact::Hosted& fact) {
  const Attempt attempt = attempt_from(fact.attempt());
  mention(attempt.job);
  for (const std::uint32_t id : fact.workers()) {
    WorkerRecord* worker = mention(WorkerId{id});
    if (worker == nullptr) continue;
    vacate(*worker);
    worker->guest = attempt;
    hosts_[attempt.key()].insert(worker->id);
  }
  review_readiness(attempt.key());
}

void State::on_vacated(WorkerId id) {
  if (WorkerRecord* worker = mention(id)) vacate(*worker);
}

void State::vacate(WorkerRecord& worker) {
  const auto guest = std::exchange(worker.guest, std::nullopt);
  if (!guest) return;
  witness_->on_relieved(worker.id);
  std::set<WorkerId>& hosts = hosts_.at(guest->key());
  hosts.erase(worker.id);
  if (!hosts.empty()) return;
  hosts_.erase(guest->key());
  review_readiness(guest->key());
}

void State::review_readiness(TaskKey key) {
  Job* job = find_in(jobs_, key.job);
  const auto place = job != nullptr ? job->find(key.task) : std::nullopt;
  if (place) set_ready(*job, *place, is_ready(*job, *place));
}

}  // namespace towline::core
