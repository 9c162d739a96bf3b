#include "sim/referee.hpp"

#include "base/containers.hpp"
#include "core/model/successes.hpp"
#include "sim/task_files.hpp"

namespace towline::sim {

void Referee::on_durable(pb::Fact fact) {
  if (fact.has_submitted()) on_submitted(fact.submitted());
  for (const pb::GraphTask& task : fact.staged().tasks()) {
    graphs_[fact.staged().token()].push_back(task);
  }
  if (const auto* before =
          fact.has_joined() ? durable_.stint_with(Token{fact.joined().token()}) : nullptr) {
    require(before->departure.has_value(), "one process made two workers");
  }
  for (const std::uint32_t task : fact.assigned().tasks()) {
    Truth& truth = tasks_[{JobId{fact.assigned().job()}, TaskId{task}}];
    require(++truth.assignments_on_disk <= truth.assignments_allowed + launches_,
            "task {} is assigned without end", task);
    truth.cordons = durable_.cordons();
  }
  std::vector<TaskKey> reported;
  core::for_each_progress(fact.reported(), [&](const pb::Progress& progress) {
    reported.push_back(core::attempt_from(progress.attempt()).key());
    on_result(progress);
  });
  if (fact.has_retried()) reopen(JobId{fact.retried()}, std::nullopt);
  if (fact.has_benched()) reopen(JobId{fact.benched().job()}, WorkerId{fact.benched().worker()});
  policies_.on_durable(fact);
  durable_.apply(std::move(fact));
  for (const TaskKey key : reported) check_result(key);
}

void Referee::on_submitted(const pb::Fact::Submitted& fact) {
  require(job_tokens_.insert(fact.spec().token()).second, "one submit was taken twice");
  if (fact.spec().has_max_fails()) with_max_fails_.insert(JobId{fact.job()});
  const std::vector<pb::GraphTask>& graph = graphs_[fact.spec().token()];
  for (const pb::GraphTask& task : graph) {
    for (const std::uint32_t dep : task.deps()) {
      tasks_[{JobId{fact.job()}, TaskId{task.id()}}].deps.push_back(TaskId{graph.at(dep).id()});
    }
  }
}

void Referee::on_result(const pb::Progress& result) {
  const Attempt attempt = core::attempt_from(result.attempt());
  if (core::is_success(result.outcome()) || result.outcome().kind() == pb::Outcome::STOPPED) return;
  Run* run = find_in(tasks_[attempt.key()].runs, attempt.instance);
  if (run != nullptr) run->may_be_followed = true;
}

// The results that a `job retry` may undo, or the bench of that worker.
void Referee::reopen(JobId job, std::optional<WorkerId> only_of) {
  for (auto each = tasks_.lower_bound({job, {}}); each != tasks_.end() && each->first.job == job;
       ++each) {
    Truth& truth = each->second;
    const core::TaskRecord task = durable_.find(each->first).value_or(core::TaskRecord{});
    const bool is_meant = only_of ? task.state == pb::FAILED && task.worker == only_of
                                  : task.state == pb::FAILED || task.state == pb::ABORTED;
    if (!is_meant) continue;
    truth.recorded.reset();
    for (auto& [instance, run] : truth.runs) run.may_be_followed |= !only_of;
  }
}

void Referee::check_deps(TaskKey key) {
  for (const TaskId dep : tasks_[key].deps) {
    const bool has_succeeded =
        std::ranges::any_of(tasks_[{key.job, dep}].runs, [](const auto& run) {
          return run.second.outcome && core::is_success(*run.second.outcome);
        });
    require(has_succeeded, "{}@{} ran before its dependency {} had finished", raw(key.job),
            raw(key.task), raw(dep));
  }
}

void Referee::check_aborts(const core::Job& job) const {
  if (job.max_fails && job.count(pb::FAILED) > *job.max_fails) return;
  if (const core::Job* cause = find_in(durable_.jobs(), JobId{job.gate.aborted_by()})) {
    return require(cause->unsuccessful() > 0 || (job.is_relayed() && cause->rounds > 0),
                   "job {} is aborted without cause", raw(job.id));
  }
  for (auto place = job.first_from(0); place; place = job.first_from(raw(job.id_at(*place)) + 1)) {
    const Truth* truth = find_in(tasks_, TaskKey{job.id, job.id_at(*place)});
    const bool is_doomed = truth != nullptr && std::ranges::any_of(truth->deps, [&](TaskId dep) {
                             const pb::TaskState state = job.at(job.find(dep).value()).state;
                             return job.rounds > 0 ? state != pb::FINISHED
                                                   : state == pb::FAILED || state == pb::ABORTED;
                           });
    const pb::TaskState state = job.at(*place).state;
    require(is_doomed == (state == pb::ABORTED) || (job.rounds > 0 && state == pb::CANCELED),
            "{}@{} is aborted without cause, or not with one", raw(job.id), raw(job.id_at(*place)));
  }
}

void Referee::check_result(TaskKey key) {
  const core::Job* job = find_in(durable_.jobs(), key.job);
  if (job == nullptr) return;
  const core::Place place = job->find(key.task).value();
  pb::TaskInfo task = job->describe(place);
  task.clear_reruns();  // A bench changes what earlier attempts have cost.
  Truth& truth = tasks_[key];
  if (!truth.recorded && core::has_ended(task.state())) {
    truth.recorded = task;
    if (task.state() == pb::FAILED) policies_.check_failed(*job, place);
  }
  require(!truth.recorded || truth.recorded->SerializeAsString() == task.SerializeAsString(),
          "promise 3: the result of {}@{} changed", raw(key.job), raw(key.task));
  const bool claims_own_end = task.state() == pb::FINISHED ||
                              (task.has_failure() && task.failure().kind() == pb::Outcome::EXITED);
  const Run* run = find_in(truth.runs, task.instance());
  require(!claims_own_end ||
              (run != nullptr && run->outcome && run->outcome->code() == task.failure().code()),
          "promise 3: the result of {}@{} is not what happened", raw(key.job), raw(key.task));
  if (task.state() == pb::FINISHED) check_outputs(home_, *job, place);
  require(task.failure().kind() != pb::Outcome::SIGNALED &&
              task.failure().kind() != pb::Outcome::FILES_LOST &&
              task.failure().kind() != pb::Outcome::NO_ROOM,
          "{}@{} failed through no fault of its own", raw(key.job), raw(key.task));
}

void Referee::on_server_sends(const core::Outgoing& outgoing) {
  if (const auto* reply = std::get_if<pb::Reply>(&outgoing.message)) {
    require(!reply->has_submitted() || reply->submitted() <= raw(durable_.last_job()),
            "promise 1: job {} was acknowledged but is not on disk", reply->submitted());
    return;
  }
  const auto& message = std::get<pb::ToWorker>(outgoing.message);
  if (message.has_welcome()) {
    const WorkerId worker = workers_by_peer_[outgoing.peer] = WorkerId{message.welcome().worker()};
    require(durable_.stint_of(worker) != nullptr,
            "promise 1: worker {} was welcomed but is not on disk", raw(worker));
  }
  if (message.has_recorded() && workers_by_peer_.contains(outgoing.peer)) {
    check_recorded(workers_by_peer_.at(outgoing.peer), message.recorded());
  }
  for (const auto& task : message.assign().tasks()) {
    Truth& truth = tasks_[{JobId{message.assign().job()}, TaskId{task.id()}}];
    require(++truth.assignments_sent <= truth.assignments_on_disk,
            "promise 1: task {} was assigned but that is not on disk", task.id());
  }
}

void Referee::check_recorded(WorkerId worker, std::uint64_t number) {
  auto& results = unrecorded_[durable_.stint_at(worker).token];
  for (auto [result, end] = results.equal_range(number); result != end; ++result) {
    require(!durable_.find_active(result->second),
            "promise 1: the result of {}@{} was acknowledged but is not on disk",
            raw(result->second.job), raw(result->second.task));
  }
  results.erase(results.begin(), results.upper_bound(number));
}

void Referee::on_worker_sends(Token worker, const pb::FromWorker& message) {
  core::for_each_progress(message.report(), [&](const pb::Progress& progress) {
    if (progress.has_outcome()) {
      unrecorded_[worker].emplace(message.report().number(),
                                  core::attempt_from(progress.attempt()));
    }
  });
}

void Referee::on_said_to_be_over(JobId job) const {
  require(!durable_.unfinished_jobs().contains(job) || durable_.jobs().at(job).rounds > 0,
          "promise 1: job {} is said to be over, but not on disk", raw(job));
}

void Referee::on_cancel_requested(JobId job) {
  cancels_.insert(job);
  ledger_.write_off(job);
}

bool Referee::may_be_stopped(JobId job) const {
  return may_be_canceled(job) || with_max_fails_.contains(job);
}

bool Referee::may_be_canceled(JobId job) const {
  const core::Job* stored = find_in(durable_.jobs(), job);
  return cancels_.contains(job) ||
         (was_server_stopped_ && (stored == nullptr || stored->is_relayed()));
}

void Referee::on_launch(Token worker, const pb::WorkerConfig& config, const Attempt& attempt,
                        const pb::Launch& launch) {
  check_deps(attempt.key());
  if (!unleashed_.contains(worker)) agents_.on_launch(worker, attempt, launch);
  const bool is_relayed = launch.out().kind() == pb::Sink::RELAY;
  ledger_.take(attempt, config, launch,
               !may_be_stopped(attempt.job) && !is_relayed && !unleashed_.contains(worker));
  Truth& truth = tasks_[attempt.key()];
  const std::string name = fmt::format("{}@{}", raw(attempt.job), raw(attempt.task));
  for (const auto& [instance, earlier] : truth.runs) {
    require(attempt.instance != instance, "promise 3: {} ran again as the same instance", name);
    const core::Job* job = find_in(durable_.jobs(), attempt.job);
    require(job == nullptr || earlier.may_be_followed ||
                !job->lot_at(job->find(attempt.task).value()).never_restart,
            "{} was restarted against its wish", name);
    if (unleashed_.contains(earlier.worker) || unleashed_.contains(worker)) continue;
    require(!earlier.is_alive, "promise 3: {} is alive twice", name);
    // A cancel that a full disk and a crash have undone has stopped the task in vain.
    // A success counts only once its stream is written.
    const bool has_succeeded = earlier.outcome && core::is_success(*earlier.outcome) &&
                               !earlier.was_stopped && !earlier.is_streamed;
    const bool may_have_lost_a_node = earlier.has_other_nodes && !has_succeeded;
    require(gone_.contains(earlier.worker) || may_be_stopped(attempt.job) || may_have_lost_a_node ||
                earlier.is_drained || earlier.may_be_followed,
            "promise 2: {} ran again, though its worker lives", name);
  }
  truth.runs[attempt.instance] = {.worker = worker,
                                  .has_other_nodes = launch.files_size() > 0,
                                  .is_streamed = launch.out().kind() == pb::Sink::STREAM};
  const std::uint32_t alive = unleashed_.contains(worker) ? 0 : ++alive_by_job_[attempt.job];
  policies_.on_launch(config, attempt, launch, may_be_stopped(attempt.job) ? 0 : alive);
  ++alive_;
  ++launches_;
}

void Referee::on_stop(const Attempt& attempt, bool is_excused) {
  check_stop(attempt, is_excused);
  tasks_.at(attempt.key()).runs.at(attempt.instance).was_stopped = true;
}

void Referee::check_stop(const Attempt& attempt, bool is_excused) const {
  require(is_excused || may_be_stopped(attempt.job), "promise 2: {}@{} was stopped without cause",
          raw(attempt.job), raw(attempt.task));
}

void Referee::on_agent_stop(const Attempt& attempt, bool is_excused) const {
  const Run* run = find_in(tasks_.at(attempt.key()).runs, attempt.instance);
  check_stop(attempt,
             is_excused || run == nullptr || !run->is_alive || unleashed_.contains(run->worker));
}

void Referee::on_exit(const Attempt& attempt, std::optional<pb::Outcome> outcome) {
  Run& run = tasks_.at(attempt.key()).runs.at(attempt.instance);
  run.is_alive = false;
  if (!run.is_drained) run.outcome = std::move(outcome);
  --alive_;
  if (!unleashed_.contains(run.worker)) --alive_by_job_[attempt.job];
  ledger_.give_back(attempt);
}

int Referee::launches_of(TaskKey task) const {
  const Truth* truth = find_in(tasks_, task);
  return truth != nullptr ? static_cast<int>(truth->runs.size()) : 0;
}

}  // namespace towline::sim
