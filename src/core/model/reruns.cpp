// How tasks come to run again: by their policy, by `job retry`, or because their worker is benched.
#include <algorithm>
#include <span>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/policy.hpp"
#include "core/model/state.hpp"

namespace towline::core {
namespace {

using Past = pb::PastAttempt;

// After an interruption, the worker that failed it before that still counts.
WorkerId last_to_fail(const pb::Policy& policy, const pb::Reruns& reruns) {
  const auto last =
      std::find_if(reruns.past().rbegin(), reruns.past().rend(),
                   [](const Past& past) { return past.sequel() != Past::INTERRUPTED; });
  const bool is_to_blame =
      last != reruns.past().rend() && may_be_the_workers_fault(policy, last->outcome());
  return is_to_blame ? WorkerId{last->worker()} : WorkerId{};
}

template <class Visit>
void for_each_touched(const Job& job, std::uint32_t number, const Visit& visit) {
  const TaskTable& tasks = job.submit(number).tasks;
  for (std::uint32_t position = 0; position < tasks.touched(); ++position) {
    visit(Place{number, position}, tasks.at(position));
  }
}

// By that worker's clock.
WallTime last_success(const Job& job, WorkerId worker) {
  WallTime last;
  for (std::uint32_t number = 0; number < job.submits(); ++number) {
    for_each_touched(job, number, [&](Place /*place*/, const TaskRecord& task) {
      if (task.worker == worker && task.state == pb::FINISHED) last = std::max(last, task.ended_at);
    });
  }
  return last;
}

}  // namespace

TaskRecord State::judge(Job& job, Place place, TaskRecord record, const pb::Outcome& failure,
                        WallTime time) {
  const Shape& shape = *job.lot_at(place).shape;
  if (stint_at(record.worker).is_benched() && !shape.is_lease() &&
      is_pardonable(shape.policy, failure)) {
    return run_again(job, place, record, failure, Past::PARDONED);
  }
  pb::Reruns reruns = job.reruns_at(place);
  if (const auto sequel = judge_failure(shape.policy, failure, time, reruns)) {
    set_reruns(job, place, std::move(reruns));
    return run_again(job, place, record, failure, *sequel);
  }
  record.state = pb::FAILED;
  record.failure = job.intern(failure);
  return record;
}

// Notes the attempt, and gives the task's next record.
TaskRecord State::run_again(Job& job, Place place, const TaskRecord& record,
                            const pb::Outcome& outcome, Past::Sequel sequel) {
  pb::Reruns reruns = job.reruns_at(place);
  if (reruns.past_size() == limits::kPastAttempts) reruns.mutable_past()->DeleteSubrange(0, 1);
  Past& past = *reruns.add_past();
  past.set_instance(record.instance);
  past.set_worker(raw(record.worker));
  past.set_started_at(to_unix_ns(record.started_at));
  past.set_ended_at(to_unix_ns(record.ended_at));
  *past.mutable_outcome() = outcome;
  past.mutable_usage()->set_cpu_seconds(record.cpu_seconds);
  past.mutable_usage()->set_peak_kib(record.peak_kib);
  past.set_sequel(sequel);
  if (sequel == Past::RETRIED) note_failure(job, place, record, outcome);
  if (sequel != Past::INTERRUPTED) witness_->on_rerun(job, place, past);
  set_reruns(job, place, std::move(reruns));
  return waiting_again(record, true);
}

void State::set_reruns(Job& job, Place place, pb::Reruns reruns) {
  const TaskKey key{job.id, job.id_at(place)};
  set_ready(job, place, false);
  pb::Reruns& stored = job.reruns[key.task];
  retained_bytes_ += reruns.ByteSizeLong() - stored.ByteSizeLong();
  resting_.erase({from_unix_ns(stored.rests_until()), key});
  stored = std::move(reruns);
  if (stored.rests_until() != 0) resting_.insert({from_unix_ns(stored.rests_until()), key});
  for (const Past& past : stored.past()) job.workers.insert(WorkerId{past.worker()});

  const Shape& shape = *job.lot_at(place).shape;
  const WorkerId shuns = shape.is_multi_node() ? WorkerId{} : last_to_fail(shape.policy, stored);
  job.submit(place.submit).move(place.position, stored.memory_steps(), shuns, shapes_);
  set_ready(job, place, is_ready(job, place));
}

// Memory that was named in an edit is meant as it stands, and not as the base of earlier growth.
void State::drop_outdated_growth(Job& job, Place place, std::size_t first_edit) {
  const auto edits = std::span{job.submit(place.submit).edits()}.subspan(first_edit);
  if (job.reruns_at(place).memory_steps() == 0 ||
      std::ranges::none_of(edits, &pb::Edit::has_memory)) {
    return;
  }
  pb::Reruns reruns = job.reruns_at(place);
  reruns.clear_memory_steps();
  set_reruns(job, place, std::move(reruns));
}

std::optional<WallTime> State::next_waking() const {
  return resting_.empty() ? std::nullopt : std::optional{resting_.begin()->first};
}

void State::on_woken(WallTime time) {
  while (!resting_.empty() && resting_.begin()->first <= time) {
    const TaskKey key = resting_.begin()->second;
    Job& job = jobs_.at(key.job);
    pb::Reruns reruns = job.reruns.at(key.task);
    reruns.clear_rests_until();
    set_reruns(job, job.find(key.task).value(), std::move(reruns));
  }
}

Result<> State::check_retry(const Job& job) const {
  const std::uint32_t id = raw(job.id);
  if (job.unfinished() > 0) return fail("job {} has not ended; wait for it, or cancel it", id);
  if (job.is_relayed()) {
    return fail("job {} gave its output to a `towline run` or a Python executor; start that again",
                id);
  }
  if (const auto why = why_aborted(job)) return fail("job {} was aborted, because {}", id, *why);
  if (job.count(pb::CANCELED) <= limits::kCanceledInRetry) return {};
  return fail(
      "job {0} has over {1} canceled tasks; submit what `job task-ids {0} --filter failed` gives",
      id, limits::kCanceledInRetry);
}

void State::on_retried(JobId id, WallTime time) {
  if (const Job* job = mention(id); job == nullptr || !check_retry(*job)) return;
  // In order of id, so that each is back before one that comes after it takes a look.
  for (std::set<JobId> due{id}; !due.empty();) {
    Job& job = jobs_.at(due.extract(due.begin()).value());
    ++job.rounds;
    job.gate.clear_aborted_by();
    for (std::uint32_t number = 0; number < job.submits(); ++number) revive(job, number);
    if (job.count(pb::CANCELED) == 0) job.cancel_reason.reset();
    reindex(job);
    if (!job.opened_with) await_others(job, time);
    const std::set<JobId>* followers = find_in(followers_, job.id);
    if (followers == nullptr) continue;
    for (const JobId follower : *followers) {
      // A `towline run` that was aborted has exited, and nobody would take its output.
      const Job& other = jobs_.at(follower);
      if (other.gate.aborted_by() == raw(job.id) && !other.is_relayed()) due.insert(follower);
    }
  }
}

void State::revive(Job& job, std::uint32_t number) {
  Submit& submit = job.submit(number);
  if (submit.lots.empty()) return;  // A graph without tasks.
  const auto size = static_cast<std::uint32_t>(submit.ids().size());
  retained_bytes_ -= submit.tasks.touched() * kSnapshotBytesPerTask;
  job.reopen(number);
  retained_bytes_ += submit.tasks.touched() * kSnapshotBytesPerTask;
  const bool is_array = submit.dependencies() == nullptr;
  if (is_array) submit.lots.front().ready = RunSet{size, submit.tasks.touched()};
  offer(job, {job.id, number, 0});
  for (Place place{number}; place.position < (is_array ? submit.tasks.touched() : size);
       ++place.position) {
    TaskRecord record = job.at(place);
    if (record.state == pb::FINISHED || record.state == pb::CANCELED) continue;
    if (job.reruns.contains(job.id_at(place))) {
      pb::Reruns afresh;
      *afresh.mutable_past() = job.reruns_at(place).past();
      set_reruns(job, place, std::move(afresh));
    }
    if (record.state == pb::WAITING) set_ready(job, place, is_ready(job, place));
    if (record.state != pb::FAILED) continue;
    record.crashes = 0;
    change(job, place, run_again(job, place, record, job.failure_of(record), Past::RERUN));
  }
  revive_aborted(job, number, false);
}

// All of them, and then those are aborted again that still depend on what will never finish.
void State::revive_aborted(Job& job, std::uint32_t number, bool only_unstarted) {
  for_each_touched(job, number, [&](Place place, const TaskRecord& task) {
    const bool may_have_started = task.worker != WorkerId{};
    if (task.state != pb::ABORTED || (only_unstarted && may_have_started)) return;
    change(job, place, waiting_again(task, may_have_started));
  });
  if (job.submit(number).dependencies() == nullptr) return;
  for_each_touched(job, number, [&](Place place, const TaskRecord& task) {
    if (has_ended(task.state) && task.state != pb::FINISHED) abort_dependents(job, place);
  });
}

void State::on_benched(const pb::Fact::Benched& fact) {
  Stint* worker = mention_stint(WorkerId{fact.worker()});
  if (worker == nullptr) return;
  worker->bench = fact.bench();
  Job* job = mention(JobId{fact.job()});
  if (job != nullptr && job->unfinished() > 0) pardon(*job, worker->id);
}

// What it has failed since its last success. Tasks that still had retries get those back.
void State::pardon(Job& job, WorkerId worker) {
  const WallTime since = last_success(job, worker);
  for (auto& [task, reruns] : job.reruns) {
    for (int at = reruns.past_size() - 1; at >= 0 && reruns.past(at).sequel() != Past::RERUN;
         --at) {
      Past& past = *reruns.mutable_past(at);
      if (past.sequel() != Past::RETRIED || WorkerId{past.worker()} != worker ||
          from_unix_ns(past.ended_at()) < since || reruns.retries() == 0 ||
          past.outcome().kind() == pb::Outcome::OUT_OF_MEMORY) {
        continue;
      }
      retained_bytes_ -= reruns.ByteSizeLong();
      past.set_sequel(Past::PARDONED);
      reruns.set_retries(reruns.retries() - 1);
      retained_bytes_ += reruns.ByteSizeLong();
    }
  }
  for (std::uint32_t number = 0; number < job.submits(); ++number) {
    if (job.submit(number).tasks.untouched().state != pb::WAITING) continue;
    bool has_revived = false;
    for_each_touched(job, number, [&](Place place, const TaskRecord& task) {
      if (task.state != pb::FAILED) return;
      const pb::Policy& policy = job.lot_at(place).shape->policy;
      const pb::Outcome& failure = job.failure_of(task);
      const bool is_its_fault =
          task.worker == worker && task.ended_at >= since && is_pardonable(policy, failure);
      if (!is_its_fault) return;
      change(job, place, run_again(job, place, task, failure, Past::PARDONED));
      has_revived = true;
    });
    if (has_revived && job.count(pb::ABORTED) > 0) revive_aborted(job, number, true);
  }
}

}  // namespace towline::core
