#include "core/server/roster.hpp"

#include "base/containers.hpp"
#include "core/model/lease.hpp"

namespace towline::core {

void Roster::renew(Instant now, const WorkerRecord& worker) {
  contacts_.try_emplace(worker.id);
  leases_.set(worker.id, now + requeue_after(worker.config));
}

void Roster::attach(WorkerId worker, PeerId peer, std::uint64_t epoch) {
  Contact& contact = contacts_.at(worker);
  if (contact.peer) detach(*contact.peer);
  detach(peer);
  contact = {.peer = peer, .was_heard = true, .epoch = epoch};
  workers_by_peer_[peer] = worker;
}

void Roster::detach(PeerId peer) {
  if (const auto entry = workers_by_peer_.extract(peer)) contacts_.at(entry.mapped()).peer.reset();
}

void Roster::remove(WorkerId worker) {
  if (const auto peer = contacts_.at(worker).peer) detach(*peer);
  contacts_.erase(worker);
  leases_.erase(worker);
}

std::optional<WorkerId> Roster::worker_at(PeerId peer) const {
  const WorkerId* worker = find_in(workers_by_peer_, peer);
  return worker != nullptr ? std::optional{*worker} : std::nullopt;
}

bool Roster::needs_spec(WorkerId worker, const Job& job, Place place) {
  const Submit& submit = job.submit(place.submit);
  const Edition edition{place.submit, submit.edits().size(), job.reruns_at(place).memory_steps()};
  const auto [last, is_first] = contacts_.at(worker).last_specs.try_emplace(job.id, edition);
  if (is_first) given_specs_[job.id].insert(worker);
  return std::exchange(last->second, edition) != edition || is_first || submit.spec().is_graph();
}

void Roster::resend_spec(WorkerId worker, JobId job) {
  if (Edition* last = find_in(contacts_.at(worker).last_specs, job)) *last = {UINT32_MAX, 0, 0};
}

std::vector<WorkerId> Roster::forget_specs(JobId job) {
  const auto given = given_specs_.extract(job);
  if (!given) return {};
  std::vector<WorkerId> workers;
  for (const WorkerId worker : given.mapped()) {
    Contact* contact = find_in(contacts_, worker);
    if (contact != nullptr && contact->last_specs.erase(job) > 0) workers.push_back(worker);
  }
  return workers;
}

}  // namespace towline::core
