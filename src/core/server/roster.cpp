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
  contact = {.peer = peer, .epoch = epoch};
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

std::vector<Seat> Roster::seats(const State& state) const {
  std::vector<Seat> seats;
  for (const auto& [id, contact] : contacts_) {
    const WorkerRecord& worker = state.workers().at(id);
    if (!contact.is_reachable() || contact.is_draining || worker.dismissed) continue;
    seats.push_back({id, worker.cpus(), worker.load, contact.is_congested});
    for (const Attempt& attempt : contact.parked) {
      if (!worker.holds(attempt)) continue;
      seats.back().load -= worker.held.at(attempt.key()).cpus;
      seats.back().parked_jobs.insert(attempt.job);
    }
  }
  return seats;
}

}  // namespace towline::core
