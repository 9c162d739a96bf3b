// How the server has an agent started on each node of a multi-node task, and ended after it.
//
// The first node is told of the task only when every agent has said where it listens. Until then
// the task is in a *muster*. That is soft state: a worker that registers without the task has
// returned it.
#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/server/server.hpp"

namespace towline::core {

// With a worker of an earlier release among them, the task runs as it did then: without agents.
void Server::muster(Now now, const Placement& placement, const pb::TaskSpec& spec,
                    pb::ToWorker message) {
  Muster muster{.workers = placement.other_workers};
  muster.workers.insert(muster.workers.begin(), placement.worker);
  const auto config_of = [&](WorkerId id) -> auto& { return state_.workers().at(id).config; };
  if (!std::ranges::all_of(muster.workers, [&](auto id) { return config_of(id).has_agent(); })) {
    return tell(placement.worker, std::move(message));
  }
  pb::ToWorker::Assign& assign = *message.mutable_assign();
  std::set<std::string_view> machines;
  for (const WorkerId id : muster.workers) {
    const pb::WorkerConfig& config = config_of(id);
    pb::Node& node = *assign.add_nodes();
    node.set_hostname(config.hostname());
    node.set_cpus(static_cast<std::uint32_t>(total_of(hardware_of(config), kCpus) / kUnit));
    node.set_shares_machine(!config.pid_space().empty() &&
                            !machines.insert(config.pid_space()).second);
  }
  if (muster.workers.size() == 1) return tell(placement.worker, std::move(message));

  const Attempt attempt{JobId{assign.job()}, TaskId{assign.tasks(0).id()},
                        assign.tasks(0).instance()};
  pb::Fact fact;
  write_to(*fact.mutable_hosted()->mutable_attempt(), attempt);
  for (const WorkerId id : muster.workers) fact.mutable_hosted()->add_workers(raw(id));
  record(now, std::move(fact));

  pb::ToWorker order;
  write_to(*order.mutable_host()->mutable_attempt(), attempt);
  *order.mutable_host()->mutable_env() = spec.env();
  for (std::uint32_t position = 0; const WorkerId id : muster.workers) {
    order.mutable_host()->set_position(position++);
    tell(id, order);
  }
  muster.awaited = {muster.workers.begin(), muster.workers.end()};
  muster.assignment = std::move(message);
  musters_[attempt] = std::move(muster);
}

void Server::on_hosting(WorkerId worker, const pb::FromWorker::Hosting& hosting) {
  Muster* muster = find_in(musters_, attempt_from(hosting.attempt()));
  if (muster == nullptr || muster->awaited.erase(worker) == 0) return;
  const auto position = std::ranges::find(muster->workers, worker) - muster->workers.begin();
  pb::Node& node = *muster->assignment.mutable_assign()->mutable_nodes(static_cast<int>(position));
  node.set_contact(hosting.contact());
  node.set_trouble(hosting.trouble());
}

// One that has lost a node, or its task, is called off. Nothing has run, so that costs no instance.
void Server::review_musters(Now now) {
  for (auto next = musters_.begin(); next != musters_.end();) {
    auto& [attempt, muster] = *next;
    const WorkerId first = muster.workers.front();
    const auto* hosts = find_in(state_.hosts(), attempt.key());
    const bool is_on =
        state_.find_active(attempt) && hosts != nullptr && hosts->size() == muster.workers.size();
    if (is_on && !muster.awaited.empty()) {
      ++next;
      continue;
    }
    if (is_on) {
      tell(first, std::move(muster.assignment));
    } else if (const auto* holder = find_in(state_.workers(), first);
               holder != nullptr && holder->holds(attempt)) {
      roster_.resend_spec(first, attempt.job);
      pb::Fact fact;
      fact.mutable_reported()->set_worker(raw(first));
      write_to(*fact.mutable_reported()->add_returned(), attempt);
      record(now, std::move(fact));
    }
    next = musters_.erase(next);
  }
}

// A full disk must not keep ranks alive. But in a muster the order to host may still be waiting for
// that disk, and must not be overtaken.
void Server::evict(WorkerId worker, const Attempt& attempt) {
  pb::ToWorker message;
  write_to(*message.mutable_evict(), attempt);
  tell(worker, std::move(message), musters_.contains(attempt) ? IfStuck::wait : IfStuck::go);
}

// At a walltime, a preemption or a crash, one node is always the first to go, and `mpirun` fails at
// once on the others. That is an interruption, and no result.
bool Server::has_failed_with_a_node(WorkerId worker, const pb::Progress& progress) const {
  if (!progress.has_outcome() || is_success(progress.outcome())) return false;
  const auto* holding =
      state_.workers().at(worker).held.find(attempt_from(progress.attempt()).key());
  return holding != nullptr && std::ranges::any_of(holding->other_workers, [&](WorkerId other) {
           const Roster::Contact* contact = find_in(roster_.contacts(), other);
           return contact == nullptr || contact->is_draining;
         });
}

void Server::on_vacated(Now now, WorkerId worker, const Attempt& attempt) {
  if (state_.workers().at(worker).guest != attempt) return;
  pb::Fact fact;
  fact.set_vacated(raw(worker));
  record(now, std::move(fact));
}

void Server::reconcile_guest(Now now, const WorkerRecord& worker,
                             const pb::FromWorker::Register& request) {
  const auto hosted =
      request.has_guest() ? attempt_from(request.guest()) : std::optional<Attempt>{};
  if (worker.guest && worker.guest != hosted) on_vacated(now, worker.id, Attempt{*worker.guest});
  if (hosted && (worker.guest != hosted || !state_.find_active(*hosted))) evict(worker.id, *hosted);
}

}  // namespace towline::core
