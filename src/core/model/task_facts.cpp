// What facts say about tasks.
#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/state.hpp"
#include "core/model/successes.hpp"

namespace towline::core {
namespace {

bool has_lost_a_node(const Job& job, TaskId task, const FormerWorkers& gone) {
  const std::vector<WorkerId>* others = find_in(job.other_workers, task);
  return others != nullptr && std::ranges::any_of(*others, [&](WorkerId other) {
           const Stint* node = gone.find(other);
           return node != nullptr && node->has_crashed();
         });
}

// False if the task has no such variant.
template <class Message>
bool take_placement(const Message& message, Job& job, Place place, TaskRecord& record) {
  if (message.variant() >= job.lot_at(place).shape->variants.size()) return false;
  record.worker = WorkerId{message.worker()};
  record.variant = static_cast<std::uint8_t>(message.variant());
  if (message.other_workers().empty()) return true;
  std::vector<WorkerId>& others = job.other_workers[job.id_at(place)] = {};
  for (const std::uint32_t other : message.other_workers()) others.push_back(WorkerId{other});
  return true;
}

// The place of the first, if they are an array's tasks with consecutive ids that have never left
// it.
std::optional<Place> fresh_run_in(const pb::Fact::Assigned& fact, const Job& job,
                                  const WorkerRecord& worker) {
  const auto& ids = fact.tasks();
  const auto is_gap = [](std::uint64_t id, std::uint64_t next) { return next != id + 1; };
  if (ids.size() < 2 || !fact.other_workers().empty() ||
      std::ranges::adjacent_find(ids, is_gap) != ids.end()) {
    return std::nullopt;
  }
  const auto first = job.find(TaskId{*ids.begin()});
  const auto last = job.find(TaskId{*ids.rbegin()});
  if (!first || !last || first->submit != last->submit) return std::nullopt;
  const Submit& submit = job.submit(first->submit);
  const bool is_fresh = !submit.spec().is_graph() && first->position >= submit.tasks.touched() &&
                        job.state_at(*first) == pb::WAITING &&
                        !worker.held.has_any_of(job.id, job.id_at(*first));
  const bool is_whole = std::cmp_equal(last->position - first->position + 1, ids.size());
  const bool has_variant = fact.variant() < job.lot_at(*first).shape->variants.size();
  return is_fresh && is_whole && has_variant ? first : std::nullopt;
}

// Time is read from another machine, and from disks that can be damaged.
WallTime end_of(const pb::Progress& progress) {
  return from_unix_ns(static_cast<std::int64_t>(static_cast<std::uint64_t>(progress.started_at()) +
                                                static_cast<std::uint64_t>(progress.ran_for())));
}

}  // namespace

// What becomes of a task whose attempt was cut off, and may have started.
TaskRecord State::interrupt(Job& job, Place place, TaskRecord record, const pb::Outcome& how,
                            WallTime time) {
  const Lot& lot = job.lot_at(place);
  const bool is_at_limit = lot.crash_limit != 0 && record.crashes >= lot.crash_limit;
  record.ended_at = std::max(time, record.started_at);
  if (!lot.never_restart && !is_at_limit) {
    return record.started_at == WallTime{}
               ? waiting_again(record, true)
               : run_again(job, place, record, how, pb::PastAttempt::INTERRUPTED);
  }
  record.state = pb::FAILED;
  const char* why =
      how.code() != 0 ? "it dies of its --warn-signal; give it a handler that saves its state" : "";
  record.failure =
      job.intern(lot.never_restart ? make_outcome(pb::Outcome::NOT_RESTARTED, 0, how.message())
                                   : make_outcome(pb::Outcome::CRASH_LIMIT, record.crashes, why));
  return record;
}

void State::on_assigned(const pb::Fact::Assigned& fact) {
  Job* job = mention(JobId{fact.job()});
  WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (job == nullptr || worker == nullptr) return;
  if (const auto first = fresh_run_in(fact, *job, *worker)) {
    return assign_fresh(*job, *first, fact.tasks_size(), *worker, fact.variant());
  }
  for (const std::uint32_t task : fact.tasks()) {
    const auto place = job->find(TaskId{task});
    if (!place || has_ended(job->state_at(*place))) continue;
    TaskRecord record = waiting_again(job->at(*place), false);
    record.state = pb::ASSIGNED;
    record.edits = static_cast<std::uint16_t>(job->submit(place->submit).edits().size());
    if (take_placement(fact, *job, *place, record)) update(*job, *place, record);
  }
}

void State::on_reported(const pb::Fact::Reported& fact, WallTime time) {
  const WorkerId id{fact.worker()};
  // Damage may have lost the worker, which is no reason to lose its results.
  if (mention_stint(id) == nullptr) {
    pb::Fact::Joined stand_in;
    stand_in.set_worker(fact.worker());
    stand_in.mutable_config()->set_hostname("unknown");
    on_joined(stand_in, time);
    pb::Fact::Left left;
    left.set_worker(fact.worker());
    on_left(left, time);
  }
  WorkerRecord* worker = find_in(workers_, id);
  for_each_progress(fact, [&](const pb::Progress& each) { on_progress(id, worker, each, time); });
  if (worker == nullptr) return;
  for (const pb::Attempt& attempt : fact.returned()) on_returned(*worker, attempt_from(attempt));
}

// `worker` is null if it has left.
void State::on_progress(WorkerId id, WorkerRecord* worker, const pb::Progress& progress,
                        WallTime time) {
  const Attempt attempt = attempt_from(progress.attempt());
  Job* job = mention(attempt.job);
  if (progress.has_outcome() && worker != nullptr && worker->holds(attempt)) {
    if (job != nullptr) note_end(*worker, *job, progress);
    release(*worker, attempt.key());
  }
  const auto place = job != nullptr ? job->find(attempt.task) : std::nullopt;
  if (!place) return;
  TaskRecord record = job->at(*place);
  if (has_ended(record.state) || attempt.instance < record.instance) return;
  // A task that still waits has lost the fact of its assignment, but its result is good.
  if (record.is_active() && record.worker != id) return;
  if (worker == nullptr && !progress.has_outcome()) return;

  record.state = pb::RUNNING;
  record.worker = id;
  record.instance = attempt.instance;
  record.started_at = from_unix_ns(progress.started_at());
  record.set_usage(progress.usage());
  if (progress.outcome().kind() == pb::Outcome::STOPPED) {
    if (progress.outcome().code() != 0 || has_lost_a_node(*job, attempt.task, former_workers_)) {
      record.count_crash();
    }
    record = interrupt(*job, *place, record, progress.outcome(), time);
  } else if (progress.has_outcome()) {
    record.state = pb::FINISHED;
    record.ended_at = end_of(progress);
    if (progress.moves()) {
      record = run_again(*job, *place, record, progress.outcome(), pb::PastAttempt::MOVED);
    } else if (!is_success(progress.outcome())) {
      record = judge(*job, *place, record, progress.outcome(), time);
    }
  }
  update(*job, *place, record);
  if (record.state == pb::FAILED) enforce_max_fails(*job, time);
}

void State::on_returned(WorkerRecord& worker, const Attempt& attempt) {
  if (worker.holds(attempt)) release(worker, attempt.key());
  const auto record = find_active(attempt);
  if (!record || record->worker != worker.id) return;
  Job& job = jobs_.at(attempt.job);
  update(job, job.find(attempt.task).value(), waiting_again(*record, false));
}

void State::on_canceled(const pb::Fact::Canceled& fact, WallTime time) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  job->cancel_reason = fact.reason();
  end_unfinished(*job, pb::CANCELED, time);
}

void State::on_canceled(const pb::Fact::CanceledTasks& fact, WallTime time) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  for (const std::uint32_t task : fact.tasks()) {
    const auto place = job->find(TaskId{task});
    if (!place || job->submit(place->submit).spec().is_graph()) continue;
    TaskRecord record = job->at(*place);
    if (has_ended(record.state)) continue;
    record.state = pb::CANCELED;
    if (record.worker != WorkerId{}) record.ended_at = time;
    job->last_ended_at = std::max(job->last_ended_at, time);
    update(*job, *place, record);
  }
}

void State::on_history(const pb::Fact::History& fact, WallTime time) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  restore_finished(*job, fact);
  std::vector<const pb::TaskInfo*> restored;
  for (const pb::TaskInfo& task : fact.tasks()) {
    const auto place = job->find(TaskId{task.id()});
    const bool is_state = pb::TaskState_IsValid(task.state()) && task.state() != pb::OPENED;
    if (!place || !is_state || has_ended(job->state_at(*place))) continue;
    if (restore(*job, *place, task)) restored.push_back(&task);
  }
  if (!fact.is_chronicled()) note_past(*job, restored);
  job->rounds = std::max(job->rounds, fact.rounds());
  const bool ends_rest = fact.rest() == pb::CANCELED || fact.rest() == pb::ABORTED;
  if (ends_rest && fact.submit() < job->submits()) end_waiting(*job, fact.submit(), fact.rest());
  if (fact.has_cancel_reason()) job->cancel_reason = fact.cancel_reason();
  job->last_ended_at = std::max(job->last_ended_at, time);
  reindex(*job);
}

void State::restore_finished(Job& job, const pb::Fact::History& fact) {
  if (fact.workers_size() != count_of(fact.finished())) return;
  auto worker = fact.workers().begin();
  for_each_success(fact.finished(), [&](const pb::Progress& success) {
    TaskRecord record{.started_at = from_unix_ns(success.started_at()),
                      .ended_at = end_of(success),
                      .worker = WorkerId{*worker++},
                      .instance = success.attempt().instance(),
                      .state = pb::FINISHED};
    record.set_usage(success.usage());
    last_worker_ = std::max(last_worker_, record.worker);
    const auto place = job.find(TaskId{success.attempt().task()});
    if (place && !has_ended(job.state_at(*place))) update(job, *place, record);
  });
}

bool State::restore(Job& job, Place place, const pb::TaskInfo& task) {
  TaskRecord record{.started_at = from_unix_ns(task.started_at()),
                    .ended_at = from_unix_ns(task.ended_at()),
                    .instance = task.instance(),
                    .failure = task.state() == pb::FAILED ? job.intern(task.failure()) : 0,
                    .crashes = static_cast<std::uint16_t>(task.crashes()),
                    .edits = static_cast<std::uint16_t>(task.edits()),
                    .state = task.state()};
  record.set_usage(task.usage());
  if (!take_placement(task, job, place, record)) return false;
  if (task.has_reruns()) set_reruns(job, place, task.reruns());
  WorkerRecord* worker = mention(record.worker);
  const bool is_gone = worker == nullptr;
  update(job, place, record.is_active() && is_gone ? waiting_again(record, true) : record);
  if (!task.is_dying() || is_gone) return true;
  hold(*worker, job, place);
  if (task.started_at() != 0) note_start(*worker, job, TaskId{task.id()}, record.ended_at);
  return true;
}

}  // namespace towline::core
