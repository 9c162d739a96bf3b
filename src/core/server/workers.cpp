// What the server does with workers: admits them, hears them and lets them go.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kRememberedLeavers = 1024;

pb::ToWorker dismissal(std::string reason, bool is_routine) {
  pb::ToWorker message;
  message.mutable_dismiss()->set_reason(std::move(reason));
  message.mutable_dismiss()->set_is_routine(is_routine);
  return message;
}

bool is_sensible(const pb::WorkerConfig& config) {
  const auto is_span = [](std::int64_t ns) { return ns > 0 && Duration{ns} <= limits::kDuration; };
  const pb::Hardware hardware = hardware_of(config);
  const auto is_a_unit = [&](const pb::Card& card) {
    return total_of(hardware, card.resource()) > 0;
  };
  return total_of(hardware, kCpus) > 0 && std::ranges::all_of(config.cards(), is_a_unit) &&
         is_span(config.heartbeat()) && is_span(config.reconnect_timeout()) &&
         (config.idle_timeout() == 0 || is_span(config.idle_timeout()));
}

}  // namespace

void Server::on_message(Now now, PeerId peer, pb::FromWorker message) {
  if (message.has_registration()) return on_register(now, peer, message.registration());
  if (message.has_leave()) return on_leave(now, peer, std::move(*message.mutable_leave()));
  const auto worker = roster_.worker_at(peer);
  if (!worker) return;

  switch (message.what_case()) {
    case pb::FromWorker::kRenew: {
      roster_.renew(now.instant, state_.workers().at(*worker));
      pb::ToWorker renewed;
      renewed.set_renewed(message.renew().stamp());
      return commits_.send_now({peer, std::move(renewed)});
    }
    case pb::FromWorker::kReport:
      return on_report(now, *worker, std::move(*message.mutable_report()));
    case pb::FromWorker::kOutput:
      return on_output(*worker, std::move(*message.mutable_output()));
    case pb::FromWorker::kDraining:
      return drain(*worker);
    case pb::FromWorker::kObstacle:
      planner_.on_obstacle(*worker, message.obstacle());
      return watchers_.on_change();
    case pb::FromWorker::kParked:
      for (const pb::Attempt& attempt : message.parked().attempts()) {
        planner_.on_parked(*worker, attempt_from(attempt));
      }
      return;
    case pb::FromWorker::kHosting:
      return on_hosting(*worker, message.hosting());
    case pb::FromWorker::kVacated:
      return on_vacated(now, *worker, attempt_from(message.vacated()));
    case pb::FromWorker::kFiles:
      return on_files(*worker, std::move(*message.mutable_files()));
    case pb::FromWorker::kCards:
      record_tenures(now, state_.workers().at(*worker), message.cards());
      planner_.on_cards(*worker, std::move(*message.mutable_cards()));
      return watchers_.on_change();
    case pb::FromWorker::kTally:
      return on_tally(now, *worker, message.tally());
    case pb::FromWorker::kNotice:
      return on_notice(now, *worker, std::move(*message.mutable_notice()));
    case pb::FromWorker::kOverview:
      return on_overview(now, *worker, std::move(*message.mutable_overview()));
    default:
      return;
  }
}

void Server::on_register(Now now, PeerId peer, const pb::FromWorker::Register& request) {
  const Result<WorkerId> id = admit(now, request);
  if (!id) {
    return commits_.send_when_durable({peer, dismissal(id.error().message, false), IfStuck::go});
  }
  const WorkerRecord& worker = state_.workers().at(*id);
  roster_.renew(now.instant, worker);
  if (request.epoch() <= roster_.contacts().at(*id).epoch) return;
  roster_.attach(*id, peer, request.epoch());
  const Duration time_left = span_from(request.time_left());
  planner_.add(*id, request.has_time_left() ? now.instant + time_left : Deadline{});
  has_met_a_worker_ = true;

  pb::ToWorker message;
  pb::ToWorker::Welcome& welcome = *message.mutable_welcome();
  welcome.set_worker(raw(*id));
  welcome.set_server_uid(state_.server_uid());
  welcome.set_reconnect_timeout(worker.config.reconnect_timeout());
  welcome.set_stamp(request.stamp());
  welcome.set_carries_files(true);
  welcome.set_takes_successes(true);
  if (worker.config.has_idle_timeout()) welcome.set_idle_timeout(worker.config.idle_timeout());
  const bool is_on_disk = request.worker() == raw(*id);  // It has been welcomed before.
  tell(*id, std::move(message), is_on_disk ? IfStuck::go : IfStuck::wait);

  reconcile_guest(now, worker, request);
  reconcile(now, worker, request);
  dismiss_if_due(*id);
  on_reachable(peer, true);
  watch_idleness(now.instant, *id);
}

Result<WorkerId> Server::admit(Now now, const pb::FromWorker::Register& request) {
  const Token token{request.token()};
  const Stint* known = state_.stint_with(token);
  if (known != nullptr && !known->departure) return known->id;

  if (request.worker() != 0 && request.server_uid() != state_.server_uid()) {
    return fail("the server has started a new run");
  }
  // One that timed out before it was ever welcomed has run nothing, and can start afresh.
  const bool is_over = known != nullptr
                           ? known->departure != pb::HEARTBEAT_LOST || request.worker() != 0
                           : std::ranges::count(left_unregistered_, token) > 0;
  if (is_over) return fail("the server has given this worker up");

  pb::Fact fact;
  pb::Fact::Joined& joined = *fact.mutable_joined();
  pb::WorkerConfig& config = *joined.mutable_config() = request.config();
  if (config.reconnect_timeout() == 0) {
    config.set_reconnect_timeout(options_.reconnect_timeout.count());
  }
  if (!config.has_idle_timeout() && options_.idle_timeout) {
    config.set_idle_timeout(options_.idle_timeout->count());
  }
  if (!is_sensible(config)) return fail("the server cannot use this worker's settings");
  const WorkerId id = successor(state_.last_worker());
  joined.set_worker(raw(id));
  joined.set_token(raw(token));
  note(Level::info, fmt::format("Worker {} joined from {} with {}", raw(id), config.hostname(),
                                counted(total_of(hardware_of(config), kCpus) / kUnit, "cpu")));
  record(now, std::move(fact));
  return id;
}

// A worker keeps an attempt until its end is on our disk. So one that it does not hold never
// reached it or was given back, and can go to another worker as the same attempt.
void Server::reconcile(Now now, const WorkerRecord& worker,
                       const pb::FromWorker::Register& request) {
  std::set<Attempt> held;
  pb::ToWorker unwanted;
  for (const pb::Attempt& attempt : request.held()) {
    held.insert(attempt_from(attempt));
    recover_lost_facts(now, worker.id, attempt_from(attempt));
    const auto task = state_.find_active(attempt_from(attempt));
    if (!task || task->worker != worker.id) *unwanted.mutable_stop()->add_attempts() = attempt;
  }
  if (unwanted.has_stop()) tell(worker.id, std::move(unwanted), IfStuck::go);

  pb::Fact fact;
  fact.mutable_reported()->set_worker(raw(worker.id));
  for (const auto& [key, holding] : worker.held) {
    const Attempt attempt{key.job, key.task, holding.instance};
    if (held.contains(attempt)) continue;
    const auto task = state_.find_active(attempt);
    if (task && task->state == pb::RUNNING) {  // Damage to the journal may have lost its end.
      pb::Progress& progress = *fact.mutable_reported()->add_progress();
      write_to(*progress.mutable_attempt(), attempt);
      *progress.mutable_outcome() = make_outcome(pb::Outcome::STOPPED);
    } else {
      write_to(*fact.mutable_reported()->add_returned(), attempt);
    }
  }
  if (fact.reported().returned_size() + fact.reported().progress_size() > 0) {
    record(now, std::move(fact));
  }
}

// After damage to the journal, a worker can know more than we do.
void Server::recover_lost_facts(Now now, WorkerId worker, const Attempt& held) {
  const auto task = state_.find(held.key());
  pb::Fact fact;
  if (task && task->state == pb::WAITING && task->instance == held.instance) {
    fact.mutable_assigned()->set_worker(raw(worker));
    fact.mutable_assigned()->set_job(raw(held.job));
    fact.mutable_assigned()->add_tasks(raw(held.task));
  } else if (held.job > state_.last_job()) {
    fact.mutable_identity()->set_server_uid(state_.server_uid());
    fact.mutable_identity()->set_last_job(raw(held.job));
  }
  if (fact.what_case() != pb::Fact::WHAT_NOT_SET) record(now, std::move(fact));
}

void Server::on_report(Now now, WorkerId worker, pb::Report report) {
  const bool has_results =
      report.has_successes() || std::ranges::any_of(report.progress(), &pb::Progress::has_outcome);
  for (pb::Progress& progress : *report.mutable_progress()) {
    if (has_failed_with_a_node(worker, progress)) {
      *progress.mutable_outcome() = make_outcome(pb::Outcome::STOPPED);
    }
    progress.set_moves(progress.outcome().kind() == pb::Outcome::NOT_STARTED &&
                       planner_.moves_on(now.instant, worker, progress));
  }
  pb::Fact fact;
  fact.mutable_reported()->set_worker(raw(worker));
  fact.mutable_reported()->mutable_progress()->Swap(report.mutable_progress());
  fact.mutable_reported()->mutable_returned()->Swap(report.mutable_returned());
  if (report.has_successes()) {
    fact.mutable_reported()->set_allocated_successes(report.release_successes());
  }
  planner_.on_report(now.instant, worker, fact.reported());
  pass_verdicts(now);  // First, since this report may end the job that a bench would save.
  record(now, std::move(fact));

  pb::ToWorker recorded;
  recorded.set_recorded(report.number());
  if (has_results) tell(worker, std::move(recorded));
}

// Without a follower the pieces are dropped. The worker sends them again when one comes.
void Server::on_output(WorkerId worker, pb::Output output) {
  std::map<JobId, pb::Reply> replies;
  for (pb::Piece& piece : *output.mutable_pieces()) {
    const Attempt attempt = attempt_from(piece.attempt());
    if (!state_.workers().at(worker).holds(attempt)) continue;
    *replies[attempt.job].mutable_output()->add_pieces() = std::move(piece);
  }
  for (auto& [job, reply] : replies) {
    reply.set_interim(true);
    if (const auto follower = watchers_.follower_of(job)) {
      commits_.send_now(follower->answer(std::move(reply)));
    }
  }
}

void Server::on_notice(Now now, WorkerId worker, pb::Notice notice) {
  if (notice.message().size() > limits::kNoticeBytes) return;
  notice.set_worker(raw(worker));
  for (Outgoing& message : watchers_.on_notice(notice)) commits_.send_now(std::move(message));
  pb::Fact fact;
  *fact.mutable_notice() = std::move(notice);
  publish(now, std::move(fact));
}

// For those who read the journal. It is not worth keeping until a full disk has room.
void Server::publish(Now now, pb::Fact fact) {
  if (commits_.trouble()) return;
  fact.set_time(to_unix_ns(now.wall));
  commits_.record(fact);
  state_.apply(std::move(fact));  // Only its time counts.
}

void Server::on_leave(Now now, PeerId peer, pb::FromWorker::Leave leave) {
  const Stint* worker = state_.stint_with(Token{leave.token()});
  if (worker == nullptr) {
    // Its registration may still be on the way, over a link that it has abandoned.
    left_unregistered_.push_back(Token{leave.token()});
    if (left_unregistered_.size() > kRememberedLeavers) left_unregistered_.pop_front();
  } else if (!worker->departure) {
    // Otherwise this is its keeper, which tells of a death that may be long past.
    if (!is_crash(leave.reason()) || !leave.report().progress().empty()) {
      roster_.contacts().at(worker->id).was_heard = true;
    }
    on_report(now, worker->id, std::move(*leave.mutable_report()));
    const bool obeys = leave.reason() == pb::STOPPED;
    const auto dismissed_as = state_.workers().at(worker->id).dismissed_as;
    remove_worker(now, worker->id, obeys ? dismissed_as.value_or(pb::STOPPED) : leave.reason(),
                  leave.is_signaled() && fleet_.owns(worker->id));
  }
  pb::ToWorker farewell;
  farewell.mutable_farewell();
  commits_.send_when_durable({peer, std::move(farewell)});
}

void Server::on_worker_dead(Now now, WorkerId worker) {
  if (roster_.contacts().contains(worker)) remove_worker(now, worker, pb::CONNECTION_LOST);
}

void Server::remove_worker(Now now, WorkerId worker, pb::Departure reason, bool is_reclaimed) {
  const std::size_t held = state_.workers().at(worker).held.size();
  const char* how = reason == pb::HEARTBEAT_LOST ? "stayed out of contact" : "is gone";
  note(is_crash(reason) && !is_reclaimed ? Level::warn : Level::info,
       fmt::format("Worker {} {}, leaving {}", raw(worker), how, counted(held, "unfinished task")));
  pb::Fact fact;
  const Roster::Contact* contact = find_in(roster_.contacts(), worker);
  if (contact != nullptr && !contact->was_heard) {
    fact.mutable_left()->set_last_seen_at(to_unix_ns(resumed_from_));
  }
  roster_.remove(worker);
  planner_.remove(worker);
  idle_.erase(worker);
  fact.mutable_left()->set_worker(raw(worker));
  fact.mutable_left()->set_reason(reason);
  fact.mutable_left()->set_is_reclaimed(is_reclaimed);
  record(now, std::move(fact));
  state_.shed_timelines();
  fleet_.on_worker_news(worker);
}

void Server::dismiss_if_due(WorkerId worker) {
  const WorkerRecord& record = state_.workers().at(worker);
  if (const auto as = record.dismissed_as; as && (!record.drains || record.is_idle())) {
    const bool is_idle = as == pb::IDLE_TIMEOUT;
    tell(worker, dismissal(is_idle ? "its idle timeout is over" : "it was asked to stop", true),
         IfStuck::go);
  } else if (ending_ && ending_->dismisses_workers()) {
    const bool sleeps = ending_->how == Shutdown::sleep;
    tell(worker, dismissal(sleeps ? "the server went to sleep" : "the server was stopped", sleeps),
         IfStuck::go);
  }
}

// A worker without a link needs no telling: it is put right when it registers again.
void Server::tell(WorkerId worker, pb::ToWorker message, IfStuck if_stuck) {
  if (const auto peer = roster_.contacts().at(worker).peer) {
    commits_.send_when_durable({*peer, std::move(message), if_stuck});
  }
}

}  // namespace towline::core
