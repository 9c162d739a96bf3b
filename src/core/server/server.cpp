// How the server records facts, keeps time and ends.
#include "core/server/server.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

// For workers to leave and for the journal to be written.
constexpr Duration kEndingTimeout = 5s;
// For workers to come back and say what they run, before it is given to others as well.
constexpr Duration kSalvagePause = 3s;

// The jobs that a fact can bring to their end.
std::set<JobId> jobs_at_stake(const State& state, const pb::Fact& fact) {
  std::set<JobId> jobs;
  if (fact.has_canceled()) jobs.insert(JobId{fact.canceled().job()});
  for (const pb::Progress& progress : fact.reported().progress()) {
    jobs.insert(JobId{progress.attempt().job()});
  }
  if (fact.has_left()) {
    for (const auto& [key, holding] : state.workers().at(WorkerId{fact.left().worker()}).held) {
      jobs.insert(key.job);
    }
  }
  std::erase_if(jobs, [&](JobId job) { return !state.unfinished_jobs().contains(job); });
  return jobs;
}

}  // namespace

Server::Server(Now now, State state, ServerOptions options)
    : state_(std::move(state)), options_(std::move(options)), last_busy_(now.instant) {
  if (state_.server_uid().empty()) {
    pb::Fact fact;
    fact.mutable_identity()->set_server_uid(options_.info.uid());
    record(now, std::move(fact));
  }
  for (const auto& [id, worker] : state_.workers()) {
    if (!worker.departure) roster_.renew(now.instant, worker);
  }
  for (const JobId job : state_.unfinished_jobs()) await_follower(now.instant, job);
  if (options_.is_salvaged) dispatch_from_ = now.instant + kSalvagePause;
}

void Server::record(Now now, pb::Fact fact) {
  fact.set_time(to_unix_ns(now.wall));
  commits_.record(fact);
  const std::set<JobId> at_stake = jobs_at_stake(state_, fact);
  state_.apply(std::move(fact));
  for (const JobId job : at_stake) {
    if (!state_.unfinished_jobs().contains(job)) on_job_ended(job);
  }
  watchers_.on_change();
  should_plan_ = true;
  last_busy_ = now.instant;
}

void Server::on_job_ended(JobId job) {
  watchers_.on_job_ended();
  paces_.forget(job);
  unfollowed_.erase(job);
  pb::ToWorker message;
  message.set_job_over(raw(job));
  for (auto& [worker, contact] : roster_.contacts()) {
    if (contact.known_jobs.erase(job) > 0) tell(worker, message);
  }
}

void Server::await_follower(Instant now, JobId job) {
  if (state_.unfinished_jobs().contains(job) && is_relayed(state_.jobs().at(job).spec.task())) {
    unfollowed_.set(job, now + options_.reconnect_timeout);
  }
}

void Server::on_reachable(PeerId peer, bool is_reachable) {
  const auto worker = roster_.worker_at(peer);
  if (!worker) return;
  roster_.contacts().at(*worker).interrupted = !is_reachable;
  watchers_.on_change();
  should_plan_ = true;
}

void Server::on_peer_gone(Now now, PeerId peer) {
  on_reachable(peer, false);
  roster_.detach(peer);
  for (const JobId job : watchers_.remove(peer)) await_follower(now.instant, job);
}

void Server::on_written(Now now) {
  if (commits_.trouble()) note(Level::info, "The journal can be written again");
  for (CommitQueue::Submission& submission : commits_.on_written()) {
    const JobId job{submission.fact.submitted().job()};
    state_.apply(std::move(submission.fact));
    await_follower(now.instant, job);
    for (const Asker& asker : submission.askers) confirm_submission(asker, job);
    if (submission.cancel_reason) cancel(now, job, *submission.cancel_reason);
  }
  watchers_.on_change();
  should_plan_ = true;
}

void Server::on_write_failed(Now now, const std::string& reason) {
  if (commits_.trouble() != reason) {
    note(Level::error, fmt::format("No job is accepted and no task started, because {}", reason));
  }
  commits_.on_write_failed(now.instant, reason);
  watchers_.on_change();
  should_plan_ = true;
}

void Server::shut_down(Now now, Shutdown how) {
  if (ending_ && ending_->how >= how) return;
  if (!ending_) ending_ = {.give_up_at = now.instant + kEndingTimeout};
  ending_->how = how;
  // A `towline run` ends with the run, so its job must not come back with --resume.
  for (const JobId job : how == Shutdown::stop ? state_.unfinished_jobs() : std::set<JobId>{}) {
    if (is_relayed(state_.jobs().at(job).spec.task())) cancel(now, job, "the server was stopped");
  }
  for (const auto& [worker, contact] : roster_.contacts()) dismiss_if_due(worker);
}

ServerEffects Server::settle(Now now) {
  while (const auto worker = roster_.take_expired(now.instant)) {
    remove_worker(now, *worker, pb::HEARTBEAT_LOST);
  }
  while (const auto job = unfollowed_.take_due(now.instant)) {
    cancel(now, *job, "the `towline run` that took its output did not come back");
  }
  if (is_due(bedtime(), now.instant)) shut_down(now, Shutdown::sleep);
  if (is_due(dispatch_from_, now.instant)) {
    dispatch_from_.reset();
    should_plan_ = true;
  }
  if (commits_.notice_stall(now.instant)) {
    note(Level::error,
         fmt::format("No task is started, because {}", commits_.trouble().value_or("")));
    watchers_.on_change();
  }
  if (std::exchange(should_plan_, false)) dispatch(now);
  for (Outgoing& update : watchers_.take_updates(now.instant, state_, queries())) {
    commits_.send_when_durable(std::move(update));
  }

  ServerEffects effects;
  effects.exit = try_to_end(now);
  if (!ending_ || !ending_->announced) effects.write = commits_.start_write(now.instant);
  effects.send = commits_.take_released();
  effects.notes = std::exchange(notes_, {});
  return effects;
}

// A worker that does not answer is not taken for gone. It stays in the journal, so that a resumed
// run gives it its lease before running its tasks again.
std::optional<Shutdown> Server::try_to_end(Now now) {
  if (!ending_ || ending_->announced) return std::nullopt;
  const bool awaits_workers =
      ending_->dismisses_workers() && std::ranges::any_of(roster_.contacts(), [](const auto& each) {
        return each.second.is_reachable();
      });
  const bool awaits_disk = !commits_.is_settled() && !commits_.trouble();
  if ((awaits_workers || awaits_disk) && now.instant < ending_->give_up_at) return std::nullopt;

  if (ending_->how == Shutdown::stop) {
    for (Outgoing& refusal : watchers_.refuse_all("the server was stopped before the job ended")) {
      commits_.send_now(std::move(refusal));
    }
  }
  for (const Asker& asker : ending_->askers) commits_.send_now(asker.answer({}));
  ending_->announced = true;
  return ending_->how;
}

Deadline Server::bedtime() const {
  const bool is_idle = state_.unfinished_jobs().empty() && commits_.is_settled() && !ending_;
  return is_idle && options_.sleep_after ? last_busy_ + *options_.sleep_after : Deadline{};
}

Deadline Server::next_deadline() const {
  if (ending_ && ending_->announced) return std::nullopt;
  return earliest({should_plan_ ? Instant{} : Deadline{}, roster_.next_deadline(),
                   unfollowed_.next(), watchers_.next_deadline(), commits_.next_deadline(),
                   bedtime(), dispatch_from_, ending_ ? ending_->give_up_at : Deadline{}});
}

std::vector<WorkerId> Server::unreachable_workers() const {
  std::vector<WorkerId> workers;
  for (const auto& [id, contact] : roster_.contacts()) {
    if (!contact.is_reachable()) workers.push_back(id);
  }
  return workers;
}

// One that was stopped by hand is not replaced until there is work for it.
bool Server::wants_own_worker() const {
  return options_.sleep_after && !ending_ && roster_.contacts().empty() &&
         (!has_met_a_worker_ || !state_.unfinished_jobs().empty());
}

}  // namespace towline::core
