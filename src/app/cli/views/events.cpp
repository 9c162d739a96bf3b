#include "app/cli/views/events.hpp"

#include "app/cli/views/alloc_json.hpp"
#include "app/cli/views/event_json.hpp"
#include "app/cli/views/policy_wording.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kTasksPerEvent = 100'000;

void emit(Console& console, WallTime time, const Json& event) {
  const Json line{{"event", event}, {"time", timestamp(to_unix_ns(time))}};
  console.write(line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

Json id_of(TaskKey task) { return {{"job_id", raw(task.job)}, {"job_task_id", raw(task.task)}}; }

Json cancel_event(std::uint32_t job, const std::string& reason) {
  return {{"type", "job-cancel"}, {"job_id", job}, {"reason", reason}};
}

Json start_event(JobId job, const pb::TaskInfo& task) {
  Json event{{"type", "task-started"},
             {"job", raw(job)},
             {"task", task.id()},
             {"instance", task.instance()}};
  event[task.other_workers().empty() ? "worker" : "workers"] =
      task.other_workers().empty() ? Json(task.worker()) : Json::array({task.worker()});
  for (const std::uint32_t other : task.other_workers()) event["workers"].push_back(other);
  if (task.variant() > 0) event["variant"] = task.variant();
  return event;
}

Json notice_event(const pb::Notice& notice) {
  return {{"task_id", id_of({JobId{notice.attempt().job()}, TaskId{notice.attempt().task()}})},
          {"worker_id", notice.worker()},
          {"message", std::vector<std::uint8_t>(notice.message().begin(), notice.message().end())}};
}

}  // namespace

void EventPrinter::print(pb::Fact fact) {
  if (fact.time() != 0) time_ = from_unix_ns(fact.time());
  announce(fact);
  state_.apply(std::move(fact), *this);
  flush_dropped();
}

void EventPrinter::announce(const pb::Fact& fact) {
  const auto tell = [&](const Json& event) { emit(console_, time_, event); };
  switch (fact.what_case()) {
    case pb::Fact::kIdentity:
      return tell({{"type", "server-start"}, {"server_uid", fact.identity().server_uid()}});
    case pb::Fact::kStopping:
      return tell({{"type", "server-stop"}});
    case pb::Fact::kJoined:
      return tell(events::worker_connected(fact.joined()));
    case pb::Fact::kLeft:
      return tell(events::worker_lost(fact.left()));
    case pb::Fact::kObserved:
      return tell(events::worker_overview(fact.observed()));
    case pb::Fact::kSubmitted:
      return tell(events::job_submitted(fact.submitted(), state_));
    case pb::Fact::kClosed:
      return tell({{"type", "job-close"}, {"job_id", fact.closed().job()}});
    case pb::Fact::kCanceled:
      return tell(cancel_event(fact.canceled().job(), fact.canceled().reason()));
    case pb::Fact::kHistory:
      if (!fact.history().has_cancel_reason()) return;
      return tell(cancel_event(fact.history().job(), fact.history().cancel_reason()));
    case pb::Fact::kQueue:
      for (const Json& event : events::queue_changed(fact.queue(), state_.queues())) tell(event);
      return;
    case pb::Fact::kAllocation:
      for (const Json& event : events::allocation_changed(fact.allocation(), state_.queues())) {
        tell(event);
      }
      return;
    case pb::Fact::kRetried:
      return tell({{"type", "job-retry"}, {"job_id", fact.retried()}});
    case pb::Fact::kBenched:
      return tell({{"type", "worker-bench"},
                   {"id", fact.benched().worker()},
                   {"until", json::time(fact.benched().bench().until())},
                   {"reason", fact.benched().bench().why()}});
    case pb::Fact::kNotice:
      if (is_live_) tell(notice_event(fact.notice()));
      return;
    default:
      return;
  }
}

void EventPrinter::on_task(const core::Job& job, core::Place place,
                           const core::TaskRecord& before) {
  const core::TaskRecord now = job.at(place);
  const pb::TaskInfo task = job.describe(place);
  if (now.started_at != WallTime{} && now.started_at != before.started_at) {
    emit(console_, now.started_at, start_event(job.id, task));
  }
  if (now.state == pb::CANCELED || now.state == pb::ABORTED) {
    add_dropped({job.id, TaskId{task.id()}}, now.state);
  }
  if (now.state != pb::FINISHED && now.state != pb::FAILED) return;
  Json event{{"type", now.state == pb::FAILED ? "task-failed" : "task-finished"},
             {"job", raw(job.id)},
             {"task", task.id()}};
  if (now.state == pb::FAILED) event["error"] = core::explain(task.failure());
  flush_dropped();
  emit(console_, now.ended_at, event);
}

void EventPrinter::on_rerun(const core::Job& job, core::Place place,
                            const pb::PastAttempt& attempt) {
  emit(console_, time_,
       {{"type", "task-retried"},
        {"job", raw(job.id)},
        {"task", raw(job.id_at(place))},
        {"instance", attempt.instance()},
        {"error", describe_ending(attempt)},
        {"sequel", name_of(attempt.sequel())}});
}

void EventPrinter::on_ending_waiting(const core::Job& job, const core::Submit& submit,
                                     pb::TaskState state) {
  for (std::uint32_t position = 0; position < submit.ids().size(); ++position) {
    if (submit.tasks.state_at(position) != pb::WAITING) continue;
    add_dropped({job.id, submit.id_at(position)}, state);
  }
}

void EventPrinter::on_settled(const core::Job& job) {
  flush_dropped();
  const WallTime time = std::max(time_, job.last_ended_at);
  if (!job.is_open) return emit(console_, time, {{"type", "job-completed"}, {"job", raw(job.id)}});
  if (is_live_) emit(console_, time, {{"job_id", raw(job.id)}});
}

void EventPrinter::add_dropped(TaskKey task, pb::TaskState state) {
  if (state != dropped_as_ || dropped_.size() == kTasksPerEvent) flush_dropped();
  dropped_as_ = state;
  dropped_.push_back(task);
}

void EventPrinter::flush_dropped() {
  if (dropped_.empty()) return;
  Json tasks = Json::array();
  for (const TaskKey task : std::exchange(dropped_, {})) tasks.push_back(id_of(task));
  emit(console_, time_,
       {{"type", dropped_as_ == pb::CANCELED ? "task-canceled" : "task-aborted"},
        {"tasks", std::move(tasks)}});
}

}  // namespace towline::app
