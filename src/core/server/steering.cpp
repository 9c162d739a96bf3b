// How the server steers jobs and workers that are under way, at a user's word.
#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

using Steer = pb::Request::Steer;

pb::Reply changed(std::uint64_t count) {
  pb::Reply reply;
  reply.mutable_changed()->add_counts(count);
  return reply;
}

}  // namespace

Result<pb::Reply> Server::steer(Now now, const Steer& order) {
  if (order.verb() == Steer::DRAIN) return changed(drain_worker(now, WorkerId{order.id()}));
  if (order.verb() == Steer::UNBENCH) {
    planner_.quarantine().forget(WorkerId{order.id()});
    return changed(unbench(now, WorkerId{order.id()}, "that was asked for"));
  }
  const Job* job = find_in(state_.jobs(), JobId{order.id()});
  if (job == nullptr) return fail("job {} does not exist", order.id());
  if (job->is_lease()) return fail("{} is a lease; see `towline lease --help`", order.id());
  if (order.verb() == Steer::RETRY) return retry(now, *job, order.rounds());
  if (order.verb() == Steer::SIGNAL) return signal(*job, order);
  if (order.verb() == Steer::CANCEL) return cancel_tasks(now, *job, order.tasks());
  if (job->has_ended() && order.verb() != Steer::EDIT) return changed(0);

  pb::Gate gate = job->gate;
  if (order.verb() == Steer::EDIT) {
    TRY(edit(now, *job, order.edit()));
    if (order.has_max_running()) gate.set_max_running(order.max_running());
  } else if (order.verb() == Steer::HOLD || order.verb() == Steer::RELEASE) {
    gate.set_is_held(order.verb() == Steer::HOLD);
  } else {
    return fail("the server is too old for this command; upgrade it");
  }
  if (gate.SerializeAsString() != job->gate.SerializeAsString()) {
    pb::Fact fact;
    fact.mutable_gated()->set_job(order.id());
    *fact.mutable_gated()->mutable_gate() = std::move(gate);
    record(now, std::move(fact));
  }
  if (order.verb() != Steer::RELEASE) {
    for (const WorkerId worker : job->holders) recall(worker, job->id);
    planner_.on_steered();
  }
  return changed(job->count(pb::WAITING) + job->count(pb::ASSIGNED));
}

Result<> Server::edit(Now now, const Job& job, const pb::Edit& edit) {
  if (edit.ByteSizeLong() == 0) return {};
  pb::Fact fact;
  fact.mutable_edited()->set_job(raw(job.id));
  *fact.mutable_edited()->mutable_edit() = edit;
  TRY(state_.check(fact.edited()));
  record(now, std::move(fact));
  return {};
}

// Without a count, the client is to ask again: the next attempt must not meet the last.
Result<pb::Reply> Server::retry(Now now, const Job& job, std::uint32_t rounds) {
  if (rounds != job.rounds) return changed(job.unfinished());
  TRY(state_.check_retry(job));
  if (job.count(pb::FAILED) + job.count(pb::ABORTED) == 0) return changed(0);
  if (!job.holders.empty()) {
    pb::Reply reply;
    reply.set_warning(fmt::format("Waiting for worker {} to end the tasks that job {} had there",
                                  raw(*job.holders.begin()), raw(job.id)));
    return reply;
  }
  pb::Fact fact;
  fact.set_retried(raw(job.id));
  record(now, std::move(fact));
  return changed(job.unfinished());
}

Result<pb::Reply> Server::cancel_tasks(Now now, const Job& job, const pb::Selector& tasks) {
  const IdSet ids = TRY(id_set_from(tasks.ids()));
  if (ids.size() > limits::kPartTasks) {
    return fail("at most {} tasks can be canceled at a time", limits::kPartTasks);
  }
  pb::Fact fact;
  fact.mutable_canceled_tasks()->set_job(raw(job.id));
  for (std::uint64_t at = 0; at < ids.size(); ++at) {
    const auto place = job.find(TaskId{ids.at(at)});
    if (!place || has_ended(job.state_at(*place))) continue;
    if (job.submit(place->submit).spec().is_graph()) {
      return fail("a graph can be canceled only as a whole");
    }
    fact.mutable_canceled_tasks()->add_tasks(ids.at(at));
  }
  const std::uint64_t canceled = fact.canceled_tasks().tasks().size();
  if (canceled > 0) record(now, std::move(fact));
  return changed(canceled);
}

Result<pb::Reply> Server::signal(const Job& job, const Steer& order) {
  if (order.signal() == 0 || order.signal() > kLastSignal) return fail("there is no such signal");
  const IdSet tasks = TRY(id_set_from(order.tasks().ids()));
  std::uint64_t reached = 0;
  std::uint64_t missed = 0;
  for (const WorkerId id : job.holders) {
    const WorkerRecord& worker = state_.workers().at(id);
    pb::ToWorker message;
    message.mutable_signal()->set_signal(order.signal());
    for (const Attempt& attempt : worker.attempts_of(job.id)) {
      const auto task = state_.find_active(attempt);
      const bool is_meant =
          order.tasks().kind() == pb::Selector::ALL || tasks.contains(raw(attempt.task));
      if (!task || task->state != pb::RUNNING || !is_meant) continue;
      write_to(*message.mutable_signal()->add_attempts(), attempt);
    }
    const bool listens = is_in_contact(id) && worker.config.knows_policy();
    (listens ? reached : missed) += message.signal().attempts().size();
    if (listens) tell(id, std::move(message), IfStuck::go);
  }
  pb::Reply reply = changed(reached);
  if (missed > 0) {
    reply.set_warning(fmt::format(
        "The signal has not reached {} of job {}: a worker is out of contact, or too old",
        counted(missed, "task"), raw(job.id)));
  }
  return reply;
}

// What waits on the worker, of that job or of all, is to come back.
void Server::recall(WorkerId worker, JobId job) {
  pb::ToWorker message;
  message.set_give_back(raw(job));
  tell(worker, std::move(message));
}

std::uint64_t Server::drain_worker(Now now, WorkerId id) {
  if (!roster_.contacts().contains(id)) return 0;
  pb::Fact fact;
  fact.mutable_dismissed()->set_worker(raw(id));
  fact.mutable_dismissed()->set_drains(true);
  record(now, std::move(fact));
  review_seat(id);
  recall(id, {});
  dismiss_if_due(id);
  return 1;
}

}  // namespace towline::core
