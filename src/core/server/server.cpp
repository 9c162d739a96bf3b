// How the server records facts, keeps time and ends.
#include "core/server/server.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

// For workers to leave and for the journal to be written.
constexpr Duration kEndingTimeout = 5s;
constexpr Duration kWindDownTimeout = 15s;  // With allocations to cancel too.
// For workers to come back and say what they run, before it is given to others as well.
constexpr Duration kSalvagePause = 3s;
constexpr Duration kIdleRecheck = 1s;

// What a fact leaves the server to do.
struct Aftermath : Witness {
  void on_task(const Job& job, Place place, const TaskRecord& before) override {
    const pb::TaskState state = job.state_at(place);
    if (!before.is_active()) return;
    changed.push_back({job.id, job.id_at(place), before.instance});
    if (state != pb::CANCELED && state != pb::ABORTED) return;
    write_to(*stops[before.worker].mutable_stop()->add_attempts(), changed.back());
  }
  void on_settled(const Job& job) override { settled.push_back(job.id); }
  void on_relieved(WorkerId worker) override { relieved.insert(worker); }
  void on_guest_over(WorkerId worker) override { to_evict.push_back(worker); }

  std::map<WorkerId, pb::ToWorker> stops;
  std::vector<Attempt> changed;
  std::vector<JobId> settled;
  std::set<WorkerId> relieved;
  std::vector<WorkerId> to_evict;
};

}  // namespace

Server::Server(Now now, State state, ServerOptions options)
    : state_(std::move(state)),
      options_(std::move(options)),
      fleet_(now.instant, state_, *this, options_.fleet),
      resumed_from_(state_.chronicle().until),
      started_at_(now.instant),
      last_busy_(now.instant) {
  pb::Fact fact;
  fact.mutable_identity()->set_server_uid(state_.server_uid().empty() ? options_.info.uid()
                                                                      : state_.server_uid());
  record(now, std::move(fact));
  state_.shed_timelines();
  for (const auto& [id, worker] : state_.workers()) {
    roster_.renew(now.instant, worker);
    watch_bench(now, worker);
  }
  for (const JobId job : state_.unfinished_jobs()) {
    await_follower(now.instant, job);
    if (state_.jobs().at(job).is_lease()) open_lease(now, state_.jobs().at(job));
  }
  for (const auto& [token, draft] : state_.drafts()) {
    drafts_.set(token, now.instant + options_.reconnect_timeout);
  }
  if (options_.is_salvaged) dispatch_from_ = now.instant + kSalvagePause;
}

void Server::record(Now now, pb::Fact fact) {
  fact.set_time(to_unix_ns(now.wall));
  commits_.record(fact);
  apply(now, std::move(fact));
}

void Server::apply(Now now, pb::Fact fact) {
  Aftermath aftermath;
  state_.apply(std::move(fact), aftermath);
  for (auto& [worker, stop] : aftermath.stops) {
    tell(worker, std::move(stop), IfStuck::go_and_repeat);
  }
  for (const WorkerId worker : aftermath.to_evict) {
    const WorkerRecord* host = find_in(state_.workers(), worker);
    if (host != nullptr && host->guest) evict(worker, *host->guest);
  }
  for (const Attempt& attempt : aftermath.changed) depot_.on_changed(attempt);
  for (const JobId job : aftermath.settled) on_job_settled(job);
  for (const WorkerId worker : aftermath.relieved) {
    const WorkerRecord* relieved = find_in(state_.workers(), worker);
    if (relieved == nullptr) continue;
    planner_.on_relieved(worker);
    watch_idleness(now.instant, worker);
    if (relieved->drains) dismiss_if_due(worker);
  }
  watchers_.on_change();
  last_busy_ = now.instant;
}

void Server::on_job_settled(JobId job) {
  watchers_.on_job_ended();
  planner_.on_settled(job);
  unfollowed_.erase(job);
  leases_.erase(job);
  lease_waits_.erase(job);
  pb::ToWorker message;
  message.set_job_over(raw(job));
  for (const WorkerId worker : roster_.forget_specs(job)) tell(worker, message);
}

void Server::await_follower(Instant now, JobId job) {
  if (!state_.unfinished_jobs().contains(job)) return;
  if (state_.jobs().at(job).is_relayed() || state_.jobs().at(job).is_lease()) {
    unfollowed_.set(job, now + options_.reconnect_timeout);
  }
}

void Server::on_reachable(PeerId peer, bool is_reachable) {
  const auto worker = roster_.worker_at(peer);
  if (!worker) return on_claimant_reachable(peer, is_reachable);
  roster_.contacts().at(*worker).interrupted = !is_reachable;
  review_seat(*worker);
  fleet_.on_worker_news(*worker);
  watchers_.on_change();
}

void Server::on_peer_gone(Now now, PeerId peer) {
  on_reachable(peer, false);
  roster_.detach(peer);
  for (const JobId job : watchers_.remove(peer)) await_follower(now.instant, job);
  forget_claimants(now.instant, peer);
}

void Server::on_written(Now now) {
  if (commits_.trouble()) note(Level::info, "The journal can be written again");
  for (auto& submission : commits_.on_written()) on_accepted(now, std::move(submission));
  watchers_.on_change();
}

void Server::on_write_failed(Now now, const std::string& reason) {
  if (commits_.trouble() != reason) {
    note(Level::error, fmt::format("No job is accepted and no task started, because {}", reason));
  }
  commits_.on_write_failed(now.instant, reason);
  watchers_.on_change();
}

void Server::on_chore_done(Asker asker, Result<pb::Reply> reply) {
  commits_.send_now(asker.answer_or_refuse(std::move(reply)));
}

void Server::shut_down(Now now, Shutdown how) {
  if (ending_ && ending_->how >= how) return;
  if (!ending_) ending_ = {.give_up_at = now.instant + kEndingTimeout};
  ending_->how = how;
  if (how == Shutdown::stop) fleet_.wind_down(now);
  if (how == Shutdown::stop && !fleet_.leftovers().empty()) {
    ending_->give_up_at = now.instant + kWindDownTimeout;
  }
  // A `towline run` or a lease ends with the run, so its job must not come back with --resume.
  for (const JobId job : how == Shutdown::stop ? state_.unfinished_jobs() : std::set<JobId>{}) {
    if (state_.jobs().at(job).is_relayed() || leases_.contains(job)) {
      cancel(now, job, "the server was stopped");
    }
  }
  for (const auto& [worker, contact] : roster_.contacts()) dismiss_if_due(worker);
}

void Server::on_deadlines(Now now) {
  while (const auto worker = roster_.take_expired(now.instant)) {
    remove_worker(now, *worker, pb::HEARTBEAT_LOST);
  }
  while (const auto job = unfollowed_.take_due(now.instant)) {
    if (!leases_.contains(*job)) {
      cancel(now, *job,
             state_.jobs().at(*job).is_open
                 ? "the program that made its calls did not come back"
                 : "the `towline run` that took its output did not come back");
      close(now, *job);
    } else if (state_.jobs().at(*job).count(pb::WAITING) > 0) {
      cancel(now, *job, "the command that waited for it did not come back");
    } else {
      await_follower(now.instant, *job);  // A holder answers to its worker.
    }
  }
  while (const auto draft = drafts_.take_due(now.instant)) abandon(now, *draft);
  while (const auto worker = idle_.take_due(now.instant)) {
    // It may wait for the other nodes of a task, or for a disk that lets none be assigned.
    if (planner_.is_reserved(*worker) || fleet_.awaits_others(*worker) || !may_dispatch()) {
      watch_idleness(now.instant + kIdleRecheck, *worker);
    } else {
      stop_worker(now, *worker, true);
    }
  }
  if (is_due(bedtime(), now.instant)) shut_down(now, Shutdown::sleep);
  if (is_due(dispatch_from_, now.instant)) dispatch_from_.reset();
  if (commits_.notice_stall(now.instant)) {
    note(Level::error,
         fmt::format("No task is started, because {}", commits_.trouble().value_or("")));
    watchers_.on_change();
  }
}

ServerEffects Server::settle(Now now) {
  on_deadlines(now);
  settle_steering(now);
  fleet_.hear_workers(now);
  review_musters(now);
  planner_.on_clock(now);
  dispatch(now);
  settle_leases(now);
  fleet_.settle(now);
  for (Outgoing& update : watchers_.take_updates(now.instant, queries(now.instant))) {
    commits_.send_when_durable(std::move(update));
  }

  ServerEffects effects;
  effects.disk = settle_transfers(now.instant);
  effects.exit = try_to_end(now);
  if (!ending_ || !ending_->announced) effects.write = commits_.start_write(now.instant);
  for (Outgoing& outgoing : commits_.take_released()) {
    if (auto* call = std::get_if<ProviderCall>(&outgoing.message)) {
      effects.calls.push_back(std::move(*call));
    } else if (auto* cloud_call = std::get_if<CloudCall>(&outgoing.message)) {
      effects.cloud_calls.push_back(std::move(*cloud_call));
    } else {
      effects.send.push_back(std::move(outgoing));
    }
  }
  effects.chores = std::exchange(chores_, {});
  effects.notes = std::exchange(notes_, {});
  return effects;
}

// A worker that does not answer is not taken for gone. It stays in the journal, so that a resumed
// run gives it its lease before running its tasks again.
std::optional<Shutdown> Server::try_to_end(Now now) {
  if (!ending_ || ending_->announced) return std::nullopt;
  const bool awaits_workers =
      ending_->dismisses_workers() &&
      std::ranges::any_of(roster_.contacts(), [&](const auto& each) {
        const WorkerRecord& worker = state_.workers().at(each.first);
        const bool stays_on = worker.config.on_server_lost() == pb::WorkerConfig::FINISH_RUNNING &&
                              (!worker.held.empty() || worker.guest);
        return each.second.is_reachable() && !stays_on;
      });
  const bool awaits_others =
      awaits_workers || (ending_->how == Shutdown::stop && (fleet_.is_busy() || depot_.is_busy()));
  if (!awaits_others && !std::exchange(ending_->is_recorded, true)) {
    pb::Fact fact;
    fact.set_stopping(true);
    publish(now, std::move(fact));
  }
  const bool awaits_disk = !commits_.is_settled() && !commits_.trouble();
  if ((awaits_others || awaits_disk) && now.instant < ending_->give_up_at) return std::nullopt;

  pb::Reply farewell;
  if (ending_->how == Shutdown::stop) {
    if (const auto left = fleet_.leftovers(); !left.empty()) {
      farewell.set_warning(
          fmt::format("These could not be canceled, and will end when they find no server: {}",
                      fmt::join(left, ", ")));
      note(Level::warn, farewell.warning());
    }
    for (Outgoing& refusal : watchers_.refuse_all("the server was stopped before the job ended")) {
      commits_.send_now(std::move(refusal));
    }
  }
  for (const Asker& asker : ending_->askers) commits_.send_now(asker.answer(farewell));
  ending_->announced = true;
  return ending_->how;
}

Deadline Server::bedtime() const {
  const bool is_idle = state_.unfinished_jobs().empty() && commits_.is_settled() && !ending_;
  return is_idle && options_.sleep_after ? last_busy_ + *options_.sleep_after : Deadline{};
}

Deadline Server::next_deadline() const {
  if (ending_ && ending_->announced) return std::nullopt;
  return earliest({may_dispatch() ? planner_.next_deadline() : Deadline{}, roster_.next_deadline(),
                   idle_.next(), drafts_.next(), unfollowed_.next(), watchers_.next_deadline(),
                   commits_.next_deadline(), bedtime(), dispatch_from_, fleet_.next_deadline(),
                   depot_.next_deadline(), planner_.hours().next_deadline(), lease_waits_.next(),
                   bench_ends_.next(), wake_at_, planner_.quarantine().next_deadline(),
                   claimants_.empty() ? Deadline{} : explain_leases_at_,
                   ending_ ? ending_->give_up_at : Deadline{}});
}

std::vector<WorkerId> Server::unreachable_workers() const {
  std::vector<WorkerId> workers;
  for (const auto& [id, contact] : roster_.contacts()) {
    if (!contact.is_reachable()) workers.push_back(id);
  }
  return workers;
}

std::optional<PeerId> Server::peer_of(WorkerId worker) const {
  const Roster::Contact* contact = find_in(roster_.contacts(), worker);
  return contact != nullptr ? contact->peer : std::nullopt;
}

// One that was stopped by hand is not replaced until there is work for it.
bool Server::wants_own_worker() const {
  return options_.sleep_after && !ending_ && roster_.contacts().empty() &&
         (!has_met_a_worker_ || !state_.unfinished_jobs().empty());
}

}  // namespace towline::core
