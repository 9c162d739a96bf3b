#include "core/model/state.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr std::uint64_t kSnapshotBytesPerTask = 32;
constexpr std::uint64_t kSnapshotBytesPerFact = 64;

bool is_active(pb::TaskState state) { return state == pb::ASSIGNED || state == pb::RUNNING; }

void release(WorkerRecord& worker, TaskKey key) {
  if (const auto entry = worker.held.extract(key)) worker.load -= entry.mapped().cpus;
}

void release(WorkerRecord& worker, const Attempt& attempt) {
  if (worker.holds(attempt)) release(worker, attempt.key());
}

TaskRecord waiting_again(const TaskRecord& record, bool may_have_started) {
  return {.instance = record.instance + (may_have_started ? 1 : 0), .crashes = record.crashes};
}

std::uint64_t snapshot_bytes(const Job& job) {
  return kSnapshotBytesPerFact + job.spec.ByteSizeLong() +
         (job.tasks.touched() * kSnapshotBytesPerTask);
}

}  // namespace

void State::apply(pb::Fact fact) {
  const WallTime time = from_unix_ns(fact.time());
  switch (fact.what_case()) {
    case pb::Fact::kIdentity:
      server_uid_ = fact.identity().server_uid();
      mention(JobId{fact.identity().last_job()});
      mention(WorkerId{fact.identity().last_worker()});
      return;
    case pb::Fact::kSubmitted:
      return on_submitted(*fact.mutable_submitted(), time);
    case pb::Fact::kAssigned:
      return on_assigned(fact.assigned());
    case pb::Fact::kReported:
      return on_reported(fact.reported(), time);
    case pb::Fact::kCanceled:
      return on_canceled(fact.canceled(), time);
    case pb::Fact::kForgotten:
      return on_forgotten(JobId{fact.forgotten().job()});
    case pb::Fact::kJoined:
      return on_joined(fact.joined(), time);
    case pb::Fact::kDismissed:
      if (auto* worker = mention(WorkerId{fact.dismissed().worker()})) worker->dismissed = true;
      return;
    case pb::Fact::kLeft:
      return on_left(fact.left(), time);
    case pb::Fact::kHistory:
      return on_history(fact.history());
    default:
      return;
  }
}

void State::on_submitted(pb::Fact::Submitted& fact, WallTime time) {
  const JobId id{fact.job()};
  auto ids = validate(fact.spec());
  if (mention(id) != nullptr || !ids) return;
  const Job& job = jobs_.try_emplace(id, id, std::move(*fact.mutable_spec()), *std::move(ids), time)
                       .first->second;
  job_tokens_[Token{job.spec.token()}] = id;
  retained_bytes_ += snapshot_bytes(job);
  reindex(job);
}

void State::on_assigned(const pb::Fact::Assigned& fact) {
  Job* job = mention(JobId{fact.job()});
  const WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (job == nullptr || worker == nullptr || worker->departure) return;
  for (const std::uint32_t task : fact.tasks()) {
    const auto before = job->tasks.find(TaskId{task});
    if (!before || has_ended(before->state)) continue;
    TaskRecord record = waiting_again(*before, false);
    record.state = pb::ASSIGNED;
    record.worker = worker->id;
    update(*job, TaskId{task}, record);
  }
}

void State::on_reported(const pb::Fact::Reported& fact, WallTime time) {
  const WorkerId id{fact.worker()};
  if (mention(id) ==
      nullptr) {  // Damage has lost the worker, which is no reason to lose its results.
    pb::Fact::Joined stand_in;
    stand_in.set_worker(fact.worker());
    stand_in.mutable_config()->set_hostname("unknown");
    on_joined(stand_in, time);
    pb::Fact::Left left;
    left.set_worker(fact.worker());
    on_left(left, time);
  }
  WorkerRecord& worker = workers_.at(id);
  for (const pb::Progress& progress : fact.progress()) on_progress(worker, progress);
  for (const pb::Attempt& attempt : fact.returned()) on_returned(worker, attempt_from(attempt));
}

void State::on_progress(WorkerRecord& worker, const pb::Progress& progress) {
  const Attempt attempt = attempt_from(progress.attempt());
  if (progress.has_outcome()) release(worker, attempt);
  Job* job = mention(attempt.job);
  auto record = job != nullptr ? job->tasks.find(attempt.task) : std::nullopt;
  if (!record || has_ended(record->state) || attempt.instance < record->instance) return;
  // A task that still waits has lost the fact of its assignment, but its result is good.
  if (is_active(record->state) && record->worker != worker.id) return;
  if (worker.departure && !progress.has_outcome()) return;

  record->state = pb::RUNNING;
  record->worker = worker.id;
  record->instance = attempt.instance;
  record->started_at = from_unix_ns(progress.started_at());
  if (progress.outcome().kind() == pb::Outcome::STOPPED) {
    record = waiting_again(*record, true);
  } else if (progress.has_outcome()) {
    record->state = is_success(progress.outcome()) ? pb::FINISHED : pb::FAILED;
    record->ended_at = record->started_at + Duration{progress.ran_for()};
    if (record->state == pb::FAILED) record->failure = job->tasks.intern(progress.outcome());
  }
  update(*job, attempt.task, *record);
}

void State::on_returned(WorkerRecord& worker, const Attempt& attempt) {
  release(worker, attempt);
  const auto record = find_active(attempt);
  if (!record || record->worker != worker.id) return;
  update(jobs_.at(attempt.job), attempt.task, waiting_again(*record, false));
}

void State::on_canceled(const pb::Fact::Canceled& fact, WallTime time) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  job->cancel_reason = fact.reason();
  job->last_ended_at = std::max(job->last_ended_at, time);
  job->tasks.cancel_waiting();
  reindex(*job);
  for (auto worker = live_workers_.begin(); worker != live_workers_.end() && !job->has_ended();
       ++worker) {
    for (const Attempt& attempt : workers_.at(*worker).attempts_of(job->id)) {
      auto record = find_active(attempt);
      if (!record) continue;
      record->state = pb::CANCELED;
      record->ended_at = time;
      update(*job, attempt.task, *record);
    }
  }
}

void State::on_forgotten(JobId id) {
  const Job* job = mention(id);
  if (job == nullptr || !job->has_ended()) return;
  retained_bytes_ -= snapshot_bytes(*job);
  job_tokens_.erase(Token{job->spec.token()});
  jobs_.erase(id);
}

void State::on_joined(const pb::Fact::Joined& fact, WallTime time) {
  const WorkerId id{fact.worker()};
  if (mention(id) != nullptr) return;
  workers_[id] = {
      .id = id, .token = Token{fact.token()}, .config = fact.config(), .joined_at = time};
  live_workers_.insert(id);
  worker_tokens_[Token{fact.token()}] = id;
  retained_bytes_ += (2 * kSnapshotBytesPerFact) + fact.config().ByteSizeLong();
}

void State::on_left(const pb::Fact::Left& fact, WallTime time) {
  WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (worker == nullptr || worker->departure) return;
  worker->departure = fact.reason();
  worker->left_at = time;
  worker->load = 0;
  live_workers_.erase(worker->id);
  for (const auto& [key, holding] : std::exchange(worker->held, {})) {
    auto record = find_active({key.job, key.task, holding.instance});
    if (!record) continue;
    Job& job = jobs_.at(key.job);
    const std::uint32_t limit = job.spec.task().crash_limit();
    const bool crashed = record->state == pb::RUNNING && fact.reason() != pb::STOPPED;
    if (crashed && record->crashes < UINT16_MAX) ++record->crashes;
    if (limit != 0 && record->crashes >= limit) {
      record->state = pb::FAILED;
      record->ended_at = std::max(time, record->started_at);
      record->failure = job.tasks.intern(make_outcome(pb::Outcome::CRASH_LIMIT, record->crashes));
    } else {
      record = waiting_again(*record, true);
    }
    update(job, key.task, *record);
  }
}

void State::on_history(const pb::Fact::History& fact) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  for (const pb::TaskInfo& task : fact.tasks()) {
    if (!job->tasks.ids().contains(task.id()) || !pb::TaskState_IsValid(task.state())) continue;
    TaskRecord record{.started_at = from_unix_ns(task.started_at()),
                      .ended_at = from_unix_ns(task.ended_at()),
                      .worker = WorkerId{task.worker()},
                      .instance = task.instance(),
                      .failure = task.state() == pb::FAILED ? job->tasks.intern(task.failure()) : 0,
                      .crashes = static_cast<std::uint16_t>(task.crashes()),
                      .state = task.state()};
    const WorkerRecord* worker = mention(record.worker);
    const bool is_stranded = is_active(record.state) && (worker == nullptr || worker->departure);
    update(*job, TaskId{task.id()}, is_stranded ? waiting_again(record, true) : record);
  }
}

Job* State::mention(JobId id) {
  last_job_ = std::max(last_job_, id);
  return find_in(jobs_, id);
}

WorkerRecord* State::mention(WorkerId id) {
  last_worker_ = std::max(last_worker_, id);
  return find_in(workers_, id);
}

void State::update(Job& job, TaskId task, const TaskRecord& record) {
  const TaskKey key{job.id, task};
  const TaskRecord before = job.tasks.find(task).value();
  if (is_active(before.state) && record.state != pb::CANCELED) {
    release(workers_.at(before.worker), key);
  }
  if (WorkerRecord* worker = find_in(workers_, record.worker)) {
    if (is_active(record.state)) {
      release(*worker, key);
      const std::uint32_t cpus = cpus_taken(job.spec.task(), worker->cpus());
      worker->held[key] = {record.instance, cpus};
      worker->load += cpus;
    }
    if (record.started_at > worker->last_started_at) {
      worker->last_started = key;
      worker->last_started_at = record.started_at;
    }
    if (record.started_at != WallTime{}) job.workers.insert(worker->id);
  }

  const std::uint64_t touched = job.tasks.touched();
  const bool had_waiting = job.tasks.count(pb::WAITING) > 0;
  const bool had_ended = job.has_ended();
  job.tasks.set(task, record);
  job.last_ended_at = std::max(job.last_ended_at, record.ended_at);
  retained_bytes_ += (job.tasks.touched() - touched) * kSnapshotBytesPerTask;
  if (had_waiting != (job.tasks.count(pb::WAITING) > 0) || had_ended != job.has_ended()) {
    reindex(job);
  }
}

void State::reindex(const Job& job) {
  const pb::TaskSpec& task = job.spec.task();
  const Rank rank{-std::int64_t{task.priority()}, job.id};
  std::set<Rank>& peers = ready_[task.cpus()];
  if (job.tasks.count(pb::WAITING) > 0) {
    peers.insert(rank);
  } else {
    peers.erase(rank);
  }
  if (peers.empty()) ready_.erase(task.cpus());

  if (job.has_ended()) {
    unfinished_jobs_.erase(job.id);
  } else {
    unfinished_jobs_.insert(job.id);
  }
}

const Job* State::job_with(Token token) const {
  const JobId* id = find_in(job_tokens_, token);
  return id != nullptr && token != Token{} ? &jobs_.at(*id) : nullptr;
}

const WorkerRecord* State::worker_with(Token token) const {
  const WorkerId* id = find_in(worker_tokens_, token);
  return id != nullptr ? &workers_.at(*id) : nullptr;
}

std::optional<TaskRecord> State::find_active(const Attempt& attempt) const {
  const Job* job = find_in(jobs_, attempt.job);
  const auto record = job != nullptr ? job->tasks.find(attempt.task) : std::nullopt;
  if (!record || !is_active(record->state) || record->instance != attempt.instance) return {};
  return record;
}

}  // namespace towline::core
