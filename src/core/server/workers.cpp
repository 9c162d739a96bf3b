// What the server does with workers: admits them, feeds them, hears them and lets them go.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kRememberedLeavers = 1024;
// Entries can be large, and one message holds up the others on its link.
constexpr std::size_t kEntryBytesPerMessage = limits::kMiB;

pb::ToWorker dismissal(std::string reason, bool is_routine) {
  pb::ToWorker message;
  message.mutable_dismiss()->set_reason(std::move(reason));
  message.mutable_dismiss()->set_is_routine(is_routine);
  return message;
}

bool is_sensible(const pb::WorkerConfig& config) {
  const auto is_span = [](std::int64_t ns) { return ns > 0 && Duration{ns} <= limits::kDuration; };
  return !config.cpus().empty() && is_span(config.heartbeat()) &&
         is_span(config.reconnect_timeout());
}

}  // namespace

void Server::on_message(Now now, PeerId peer, pb::FromWorker message) {
  if (message.has_registration()) return on_register(now, peer, message.registration());
  if (message.has_leave()) return on_leave(now, peer, std::move(*message.mutable_leave()));
  const auto worker = roster_.worker_at(peer);
  if (!worker) return;

  if (message.has_renew()) {
    roster_.renew(now.instant, state_.workers().at(*worker));
    pb::ToWorker renewed;
    renewed.set_renewed(message.renew().stamp());
    commits_.send_now({peer, std::move(renewed)});
  } else if (message.has_report()) {
    on_report(now, *worker, std::move(*message.mutable_report()));
  } else if (message.has_output()) {
    on_output(*worker, std::move(*message.mutable_output()));
  } else if (message.has_draining()) {
    roster_.contacts().at(*worker).is_draining = true;
  } else if (message.has_obstacle()) {
    roster_.contacts().at(*worker).obstacle = message.obstacle();
    watchers_.on_change();
  } else if (message.has_parked()) {
    for (const pb::Attempt& attempt : message.parked().attempts()) {
      roster_.contacts().at(*worker).parked.insert(attempt_from(attempt));
    }
    should_plan_ = true;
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
  has_met_a_worker_ = true;

  pb::ToWorker message;
  pb::ToWorker::Welcome& welcome = *message.mutable_welcome();
  welcome.set_worker(raw(*id));
  welcome.set_server_uid(state_.server_uid());
  welcome.set_reconnect_timeout(worker.config.reconnect_timeout());
  welcome.set_stamp(request.stamp());
  const bool is_on_disk = request.worker() == raw(*id);  // It has been welcomed before.
  tell(*id, std::move(message), is_on_disk ? IfStuck::go : IfStuck::wait);

  reconcile(now, worker, request);
  dismiss_if_due(*id);
  on_reachable(peer, true);
}

Result<WorkerId> Server::admit(Now now, const pb::FromWorker::Register& request) {
  const Token token{request.token()};
  const WorkerRecord* known = state_.worker_with(token);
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
  if (!is_sensible(config)) return fail("the server cannot use this worker's settings");
  const WorkerId id = successor(state_.last_worker());
  joined.set_worker(raw(id));
  joined.set_token(raw(token));
  note(Level::info, fmt::format("Worker {} joined from {} with {}", raw(id), config.hostname(),
                                counted(config.cpus().size(), "cpu")));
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
  const Job* job = find_in(state_.jobs(), held.job);
  const auto task = job != nullptr ? job->tasks.find(held.task) : std::nullopt;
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
  Roster::Contact& contact = roster_.contacts().at(worker);
  bool has_results = false;
  for (const pb::Progress& progress : report.progress()) {
    if (!progress.has_outcome()) continue;
    has_results = true;
    const Attempt attempt = attempt_from(progress.attempt());
    contact.parked.erase(attempt);
    if (state_.find_active(attempt)) paces_.observe(attempt.job, Duration{progress.ran_for()});
  }
  contact.is_congested = !report.returned().empty() || (contact.is_congested && !has_results);

  pb::Fact fact;
  fact.mutable_reported()->set_worker(raw(worker));
  fact.mutable_reported()->mutable_progress()->Swap(report.mutable_progress());
  fact.mutable_reported()->mutable_returned()->Swap(report.mutable_returned());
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

void Server::on_leave(Now now, PeerId peer, pb::FromWorker::Leave leave) {
  const WorkerRecord* worker = state_.worker_with(Token{leave.token()});
  if (worker == nullptr) {
    // Its registration may still be on the way, over a link that it has abandoned.
    left_unregistered_.push_back(Token{leave.token()});
    if (left_unregistered_.size() > kRememberedLeavers) left_unregistered_.pop_front();
  } else if (!worker->departure) {
    on_report(now, worker->id, std::move(*leave.mutable_report()));
    remove_worker(now, worker->id, leave.reason());
  }
  pb::ToWorker farewell;
  farewell.mutable_farewell();
  commits_.send_when_durable({peer, std::move(farewell)});
}

void Server::on_worker_dead(Now now, WorkerId worker) {
  if (roster_.contacts().contains(worker)) remove_worker(now, worker, pb::CONNECTION_LOST);
}

void Server::remove_worker(Now now, WorkerId worker, pb::Departure reason) {
  const std::size_t held = state_.workers().at(worker).held.size();
  const char* how = reason == pb::HEARTBEAT_LOST ? "stayed out of contact" : "is gone";
  note(reason == pb::STOPPED ? Level::info : Level::warn,
       fmt::format("Worker {} {}, leaving {}", raw(worker), how, counted(held, "unfinished task")));
  roster_.remove(worker);
  pb::Fact fact;
  fact.mutable_left()->set_worker(raw(worker));
  fact.mutable_left()->set_reason(reason);
  record(now, std::move(fact));
}

void Server::dismiss_if_due(WorkerId worker) {
  if (state_.workers().at(worker).dismissed) {
    tell(worker, dismissal("it was asked to stop", true), IfStuck::go);
  } else if (ending_ && ending_->dismisses_workers()) {
    const bool sleeps = ending_->how == Shutdown::sleep;
    tell(worker, dismissal(sleeps ? "the server went to sleep" : "the server was stopped", sleeps),
         IfStuck::go);
  }
}

void Server::dispatch(Now now) {
  if (state_.ready().empty() || commits_.trouble() || ending_ || dispatch_from_) return;
  const Plan next = plan(state_, roster_.seats(state_), paces_);
  for (const Placement& placement : next.placements) assign(now, placement);
  should_plan_ = next.cut_short;
}

void Server::assign(Now now, const Placement& placement) {
  const Job& job = state_.jobs().at(placement.job);
  const std::vector<TaskId> tasks = job.tasks.first_waiting(placement.tasks);
  pb::Fact fact;
  fact.mutable_assigned()->set_worker(raw(placement.worker));
  fact.mutable_assigned()->set_job(raw(job.id));
  for (const TaskId task : tasks) fact.mutable_assigned()->add_tasks(raw(task));
  record(now, std::move(fact));

  for (auto task = tasks.begin(); task != tasks.end();) {
    pb::ToWorker message;
    pb::ToWorker::Assign& assign = *message.mutable_assign();
    assign.set_job(raw(job.id));
    if (roster_.contacts().at(placement.worker).known_jobs.insert(job.id).second) {
      *assign.mutable_spec() = job.spec.task();
    }
    for (std::size_t bytes = 0; task != tasks.end() && bytes < kEntryBytesPerMessage; ++task) {
      pb::ToWorker::Assign::Task& item = *assign.add_tasks();
      item.set_id(raw(*task));
      item.set_instance(job.tasks.find(*task).value().instance);
      if (const auto entry = job.entry_of(*task)) item.set_entry(std::string{*entry});
      bytes += item.entry().size();
    }
    tell(placement.worker, std::move(message));
  }
}

// A worker without a link needs no telling: it is put right when it registers again.
void Server::tell(WorkerId worker, pb::ToWorker message, IfStuck if_stuck) {
  if (const auto peer = roster_.contacts().at(worker).peer) {
    commits_.send_when_durable({*peer, std::move(message), if_stuck});
  }
}

}  // namespace towline::core
