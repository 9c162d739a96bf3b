#include "sim/referee.hpp"

#include "base/containers.hpp"
#include "core/journal/records.hpp"
#include "core/journal/snapshot.hpp"
#include "core/model/messages.hpp"

namespace towline::sim {

std::string snapshot_of(const core::State& state) {
  std::string bytes;
  std::ignore = core::journal::write_snapshot(state, [&](std::string_view piece) {
    bytes += piece;
    return Result<>{};
  });
  return bytes;
}

core::State replay(std::string_view journal) {
  core::State state;
  const auto scan =
      core::journal::scan(journal, [&](pb::Fact fact) { state.apply(std::move(fact)); });
  require(scan && scan->damage.empty() && scan->end == journal.size(),
          "the journal does not load whole");
  return state;
}

void Referee::on_durable(pb::Fact fact) {
  if (fact.has_submitted()) {
    require(job_tokens_.insert(fact.submitted().spec().token()).second, "one submit made two jobs");
  }
  if (const auto* before =
          fact.has_joined() ? durable_.worker_with(Token{fact.joined().token()}) : nullptr) {
    require(before->departure.has_value(), "one process made two workers");
  }
  for (const std::uint32_t task : fact.assigned().tasks()) {
    Truth& truth = tasks_[{JobId{fact.assigned().job()}, TaskId{task}}];
    require(++truth.assignments_on_disk <= truth.assignments_allowed,
            "task {} is assigned without end", task);
  }
  std::vector<TaskKey> reported;
  for (const pb::Progress& progress : fact.reported().progress()) {
    reported.push_back(core::attempt_from(progress.attempt()).key());
  }
  durable_.apply(std::move(fact));
  for (const TaskKey key : reported) check_result(key);
}

void Referee::check_result(TaskKey key) {
  const core::Job* job = find_in(durable_.jobs(), key.job);
  if (job == nullptr) return;
  const pb::TaskInfo task = job->describe(job->find(key.task).value());
  Truth& truth = tasks_[key];
  if (!truth.recorded && core::has_ended(task.state())) truth.recorded = task.SerializeAsString();
  require(!truth.recorded || truth.recorded == task.SerializeAsString(),
          "promise 3: the result of {}@{} changed", raw(key.job), raw(key.task));
  const bool claims_own_end = task.state() == pb::FINISHED ||
                              (task.has_failure() && task.failure().kind() == pb::Outcome::EXITED);
  const Run* run = find_in(truth.runs, task.instance());
  require(!claims_own_end ||
              (run != nullptr && run->outcome && run->outcome->code() == task.failure().code()),
          "promise 3: the result of {}@{} is not what happened", raw(key.job), raw(key.task));
  require(task.failure().kind() != pb::Outcome::SIGNALED &&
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
    require(durable_.workers().contains(worker),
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
  auto& results = unrecorded_[durable_.workers().at(worker).token];
  for (auto [result, end] = results.equal_range(number); result != end; ++result) {
    require(!durable_.find_active(result->second),
            "promise 1: the result of {}@{} was acknowledged but is not on disk",
            raw(result->second.job), raw(result->second.task));
  }
  results.erase(results.begin(), results.upper_bound(number));
}

void Referee::on_worker_sends(Token worker, const pb::FromWorker& message) {
  for (const pb::Progress& progress : message.report().progress()) {
    if (progress.has_outcome()) {
      unrecorded_[worker].emplace(message.report().number(),
                                  core::attempt_from(progress.attempt()));
    }
  }
}

void Referee::on_said_to_be_over(JobId job) const {
  require(!durable_.unfinished_jobs().contains(job),
          "promise 1: job {} is said to be over, but not on disk", raw(job));
}

bool Referee::may_be_canceled(JobId job) const {
  const core::Job* stored = find_in(durable_.jobs(), job);
  return cancels_.contains(job) ||
         (was_server_stopped_ && (stored == nullptr || stored->is_relayed()));
}

void Referee::on_launch(Token worker, const Attempt& attempt) {
  Truth& truth = tasks_[attempt.key()];
  const std::string name = fmt::format("{}@{}", raw(attempt.job), raw(attempt.task));
  for (const auto& [instance, earlier] : truth.runs) {
    require(attempt.instance != instance, "promise 3: {} ran again as the same instance", name);
    if (unleashed_.contains(earlier.worker) || unleashed_.contains(worker)) continue;
    require(!earlier.is_alive, "promise 3: {} is alive twice", name);
    // A cancel that a full disk and a crash have undone has stopped the task in vain.
    require(gone_.contains(earlier.worker) || may_be_canceled(attempt.job),
            "promise 2: {} ran again, though its worker lives", name);
  }
  truth.runs[attempt.instance] = {worker};
  ++alive_;
}

void Referee::on_stop(const Attempt& attempt, bool is_excused) const {
  require(is_excused || may_be_canceled(attempt.job), "promise 2: {}@{} was stopped without cause",
          raw(attempt.job), raw(attempt.task));
}

void Referee::on_exit(const Attempt& attempt, std::optional<pb::Outcome> outcome) {
  Run& run = tasks_.at(attempt.key()).runs.at(attempt.instance);
  run.is_alive = false;
  run.outcome = std::move(outcome);
  --alive_;
}

int Referee::launches_of(TaskKey task) const {
  const Truth* truth = find_in(tasks_, task);
  return truth != nullptr ? static_cast<int>(truth->runs.size()) : 0;
}

}  // namespace towline::sim
