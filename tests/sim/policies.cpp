#include "sim/policies.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/successes.hpp"
#include "core/model/summaries.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {
namespace {

bool is_requeue(const pb::Policy& policy, const pb::Outcome& outcome) {
  return outcome.kind() == pb::Outcome::EXITED &&
         std::ranges::count(policy.requeue_on(), outcome.code()) > 0;
}

bool calls_for_memory(const pb::Policy& policy, const pb::Outcome& outcome) {
  return outcome.kind() == pb::Outcome::OUT_OF_MEMORY && policy.memory_factor() > 0;
}

std::uint32_t retries_for(const pb::Policy& policy, const pb::Outcome& outcome) {
  if (calls_for_memory(policy, outcome)) return policy.retries() > 0 ? policy.retries() : 3;
  const bool is_meant = policy.retry_on().empty() ||
                        std::ranges::count(policy.retry_on(), core::exit_status(outcome)) > 0;
  return is_meant ? policy.retries() : 0;
}

}  // namespace

void Policies::on_durable(const pb::Fact& fact) {
  const WallTime time = from_unix_ns(fact.time());
  if (fact.benched().bench().until() != 0) benched_.insert(WorkerId{fact.benched().worker()});
  if (const std::uint32_t most = fact.submitted().spec().max_running(); most > 0) {
    most_running_[JobId{fact.submitted().job()}] = most;
  }
  if (std::uint32_t* most = find_in(most_running_, JobId{fact.gated().job()})) {
    const std::uint32_t anew = fact.gated().gate().max_running();
    *most = anew == 0 ? UINT32_MAX : std::max(*most, anew);
  }
  core::for_each_progress(fact.reported(), [&](const pb::Progress& progress) {
    if (progress.has_outcome()) on_failure(WorkerId{fact.reported().worker()}, progress, time);
  });
  if (!fact.has_assigned()) return;
  const core::Job& job = durable_.jobs().at(JobId{fact.assigned().job()});
  check_gate(job, fact.assigned().tasks().size());
  for (const std::uint32_t id : fact.assigned().tasks()) {
    const TaskKey task{job.id, TaskId{id}};
    if (records_.contains(task)) check_rerun(task, record_of(job, task.task), time);
  }
}

Policies::Record& Policies::record_of(const core::Job& job, TaskId task) {
  Record& record = records_[{job.id, task}];
  if (record.round != job.rounds) record = {job.rounds};
  return record;
}

void Policies::on_failure(WorkerId worker, const pb::Progress& result, WallTime time) {
  const pb::Outcome& outcome = result.outcome();
  const Attempt attempt = core::attempt_from(result.attempt());
  if (core::is_success(outcome) || outcome.kind() == pb::Outcome::STOPPED ||
      !durable_.find_active(attempt)) {
    return;
  }
  require(outcome.kind() != pb::Outcome::SIGNALED, "{}@{} is blamed for a signal to its node",
          raw(attempt.job), raw(attempt.task));
  const core::Job& job = durable_.jobs().at(attempt.job);
  const pb::Policy& policy = job.lot_at(job.find(attempt.task).value()).shape->policy;
  Record& record = record_of(job, attempt.task);
  if (result.moves()) {
    require(outcome.kind() == pb::Outcome::NOT_STARTED, "a task that has started is moved");
    return;
  }
  record.failures.push_back({worker, time, outcome, policy});
  if (calls_for_memory(policy, outcome)) record.too_little_memory = record.memory_limit;
}

void Policies::check_gate(const core::Job& job, std::uint64_t tasks) const {
  require(!job.gate.is_held(), "job {} got a worker while it was held", raw(job.id));
  const std::uint64_t out = job.count(pb::ASSIGNED) + job.count(pb::RUNNING) + tasks;
  require(job.gate.max_running() == 0 || out <= job.gate.max_running(),
          "job {} is over its --max-running", raw(job.id));
  const pb::JobSpec& spec = job.submit(0).spec();
  for (const std::uint32_t id : spec.after()) {
    const core::Job* other = find_in(durable_.jobs(), JobId{id});
    require(other == nullptr || (other->has_ended() && other->unsuccessful() == 0),
            "job {} started before job {} had finished", raw(job.id), id);
  }
  for (const std::uint32_t id : spec.after_any()) {
    const core::Job* other = find_in(durable_.jobs(), JobId{id});
    require(other == nullptr || other->has_ended() || other->rounds > 0,
            "job {} started before job {} had ended", raw(job.id), id);
  }
}

void Policies::check_rerun(TaskKey task, const Record& record, WallTime time) const {
  std::uint32_t paid = 0;
  for (const auto& [worker, failed_at, outcome, policy] : record.failures) {
    const std::uint32_t retries = retries_for(policy, outcome);
    Duration rest{policy.retry_delay()};
    if (is_requeue(policy, outcome)) {
      rest = std::max<Duration>(rest, 1s);
    } else if (benched_.contains(worker) && outcome.kind() != pb::Outcome::OUT_OF_MEMORY &&
               (retries > 0 || outcome.kind() == pb::Outcome::NOT_STARTED)) {
      continue;
    } else {
      require(retries > 0, "{}@{} has failed, and runs again unasked", raw(task.job),
              raw(task.task));
      require(paid < retries, "{}@{} is over its retries", raw(task.job), raw(task.task));
      rest *= 1U << paid++;
    }
    require(time >= failed_at + rest, "{}@{} runs again too soon", raw(task.job), raw(task.task));
  }
}

void Policies::check_failed(const core::Job& job, core::Place place) {
  const pb::Outcome::Kind kind = job.failure_of(job.at(place)).kind();
  if (kind == pb::Outcome::CRASH_LIMIT || kind == pb::Outcome::NOT_RESTARTED) return;
  const std::vector<Failure>& failures = record_of(job, job.id_at(place)).failures;
  const auto paid = std::ranges::count_if(
      failures, [](const Failure& each) { return !is_requeue(each.policy, each.outcome); });
  require(!failures.empty() && !is_requeue(failures.back().policy, failures.back().outcome) &&
              paid > retries_for(failures.back().policy, failures.back().outcome),
          "{}@{} has failed with retries left", raw(job.id), raw(job.id_at(place)));
}

void Policies::on_launch(const pb::WorkerConfig& worker, const Attempt& attempt,
                         const pb::Launch& launch, std::uint32_t alive) {
  const std::uint32_t* most = find_in(most_running_, attempt.job);
  require(most == nullptr || alive <= *most, "job {} has more processes than its --max-running",
          raw(attempt.job));
  const core::Job* job = find_in(durable_.jobs(), attempt.job);
  if (job == nullptr) return;
  const core::Place place = job->find(attempt.task).value();
  if (!job->submit(place.submit).edits().empty()) return;
  require(worker.knows_policy() || !job->lot_at(place).shape->has_policy,
          "an older worker was given a task with a policy");
  if (launch.memory_limit() == 0) return;
  Record& record = record_of(*job, attempt.task);
  record.memory_limit = launch.memory_limit();
  require(record.memory_limit > record.too_little_memory, "{}@{} got no more memory than before",
          raw(attempt.job), raw(attempt.task));
}

}  // namespace towline::sim
