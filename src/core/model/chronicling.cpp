// What facts leave in the chronicle. A holding is counted from its start until it is released.
#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/state.hpp"
#include "core/model/summaries.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kChronicledNameBytes = 64;
constexpr std::size_t kChronicledErrorBytes = 300;

std::int64_t all_cpus_of(const Stint& worker) { return static_cast<std::int64_t>(worker.cpus); }

std::int64_t cpus_of(const Variant& variant, const Stint& worker) {
  if (variant.nodes > 0) return all_cpus_of(worker);
  const auto need = std::ranges::find(variant.needs, kCpuResource, &Need::resource);
  if (need == variant.needs.end()) return 0;
  return need->amount != 0 ? static_cast<std::int64_t>(need->amount) : all_cpus_of(worker);
}

// A worker's clock can be off. Its attempt lies between its joining and the news, and keeps its
// length as far as it can. A snapshot's facts have no time.
Period place_attempt(const Stint& worker, WallTime started_at, Duration ran_for,
                     WallTime heard_at) {
  constexpr WallTime kLatest{2 * limits::kDuration};
  const WallTime joined_at = std::clamp(worker.joined_at, WallTime{}, kLatest);
  heard_at = heard_at == WallTime{} ? kLatest : std::clamp(heard_at, joined_at, kLatest);
  ran_for = std::clamp<Duration>(ran_for, 0s, heard_at - joined_at);
  const WallTime from = std::clamp(started_at, joined_at, heard_at - ran_for);
  return {from, from + ran_for};
}

Activity::Event ending_with(const pb::Outcome& outcome) {
  if (outcome.kind() == pb::Outcome::STOPPED || outcome.kind() == pb::Outcome::NO_ROOM) return {};
  return {.finished = is_success(outcome) ? 1U : 0U, .failed = is_success(outcome) ? 0U : 1U};
}

}  // namespace

void State::note_change(Workload& load, JobId job, WallTime time, Activity::Event&& event) {
  load.add(time, job, event);
  chronicle_.busy.add(time, event);
}

void State::note_holding(WorkerRecord& worker, JobId job, const Holding& holding, bool is_counted,
                         WallTime time, const Activity::Event& ending) {
  const int sign = is_counted ? 1 : -1;
  worker.load.tasks += sign;
  const std::int64_t cpus = cpus_of(holding.use.shape->variants[holding.use.variant], worker);
  note_change(worker.load, job, time, {sign * cpus, ending.finished, ending.failed});
  for (const WorkerId id : holding.other_workers) {
    WorkerRecord* other = find_in(workers_, id);
    if (other == nullptr) continue;
    note_change(other->load, job, time, {.change = sign * all_cpus_of(*other)});
  }
}

void State::note_start(WorkerRecord& worker, Job& job, TaskId task, WallTime started_at) {
  const Holding* holding = worker.held.find({job.id, task});
  if (holding == nullptr || holding->is_counted) return;
  const WallTime time = place_attempt(worker, started_at, 0s, time_).from;
  job.forecast.on_start(time, job.count(pb::RUNNING) <= 1);
  note_holding(worker, job.id, *holding, true, time);
  worker.held.set_counted({job.id, task}, true);
}

// A short task's start is heard of only now.
void State::note_end(WorkerRecord& worker, Job& job, const pb::Progress& progress) {
  const TaskKey key{job.id, TaskId{progress.attempt().task()}};
  const Duration ran_for{progress.ran_for()};
  const Period period = place_attempt(worker, from_unix_ns(progress.started_at()), ran_for, time_);
  const Holding& holding = worker.held.at(key);
  if (!holding.is_counted) {
    job.forecast.on_start(period.from, job.count(pb::RUNNING) == 0);
    note_holding(worker, job.id, holding, true, period.from);
  }
  const auto event =
      holding.use.shape->is_lease() ? Activity::Event{} : ending_with(progress.outcome());
  note_holding(worker, job.id, holding, false, period.to, event);
  if (holding.is_counted) worker.held.set_counted(key, false);
  if (event.finished + event.failed == 0) return;
  (event.failed > 0 ? chronicle_.failed : chronicle_.finished).add(ran_for);
  job.forecast.on_end(period.to, period.length());
}

// From a snapshot that has no chronicle.
void State::note_past(const Job& job, const std::vector<const pb::TaskInfo*>& tasks) {
  std::map<WorkerId, Workload> unpacked;
  const auto load_of = [&](const Stint& worker) -> Workload& {
    if (!worker.departure) return workers_.at(worker.id).load;
    const auto [entry, is_new] = unpacked.try_emplace(worker.id);
    if (is_new) entry->second.busy = timeline_of(worker);
    return entry->second;
  };
  const auto note = [&](const auto& attempt, const Variant& variant, const Activity::Event& event) {
    const Stint* worker = stint_of(WorkerId{attempt.worker()});
    if (worker == nullptr || attempt.started_at() <= 0 ||
        attempt.ended_at() < attempt.started_at()) {
      return;
    }
    const Period period =
        place_attempt(*worker, from_unix_ns(attempt.started_at()),
                      Duration{attempt.ended_at() - attempt.started_at()}, worker->left_at);
    const std::int64_t cpus = cpus_of(variant, *worker);
    note_change(load_of(*worker), job.id, period.from, {.change = cpus});
    note_change(load_of(*worker), job.id, period.to, {-cpus, event.finished, event.failed});
    if (event.finished > 0) chronicle_.finished.add(period.length());
    if (event.failed > 0) chronicle_.failed.add(period.length());
  };
  if (job.is_lease()) return;
  for (const pb::TaskInfo* task : tasks) {
    const Place place = job.find(TaskId{task->id()}).value();
    const Variant& variant = job.lot_at(place).shape->variants[task->variant()];
    for (const pb::PastAttempt& past : task->reruns().past()) {
      note(past, variant, ending_with(past.outcome()));
    }
    note(*task, variant,
         {.finished = task->state() == pb::FINISHED ? 1U : 0U,
          .failed = task->state() == pb::FAILED ? 1U : 0U});
  }
  for (const auto& [id, load] : unpacked) former_workers_.set_timeline(id, load.busy.saved());
}

void State::note_failure(Job& job, Place place, const TaskRecord& record,
                         const pb::Outcome& outcome) {
  if (job.is_lease()) return;
  pb::Failure failure;
  write_to(*failure.mutable_attempt(), {job.id, job.id_at(place), record.instance});
  failure.set_job_name(std::string{head(job.name, kChronicledNameBytes)});
  if (const Stint* worker = stint_of(record.worker)) failure.set_host(worker->hostname);
  failure.set_time(to_unix_ns(record.ended_at));
  failure.set_error(std::string{head(explain(outcome), kChronicledErrorBytes)});
  failure.set_is_retried(record.state != pb::FAILED);
  chronicle_.add(std::move(failure));
  if (record.state != pb::FAILED) return;
  if (job.last_failed.size() >= limits::kRecentFailures) {
    job.last_failed.erase(job.last_failed.begin());
  }
  job.last_failed.push_back(place);
}

// Canceled tasks may still be dying, and no snapshot will know of them.
void State::note_forgetting(Job& job) {
  job.leave_totals();
  for (const WorkerId id : job.holders) {
    WorkerRecord& worker = workers_.at(id);
    for (const Attempt& attempt : worker.attempts_of(job.id)) {
      const Holding& holding = worker.held.at(attempt.key());
      if (!holding.is_counted) continue;
      note_holding(worker, job.id, holding, false, time_);
      worker.held.set_counted(attempt.key(), false);
    }
  }
}

void State::note_joining(const WorkerRecord& worker) {
  chronicle_.offered.add(worker.joined_at, {.change = all_cpus_of(worker)});
}

// What it still has is lent to the multi-node tasks of others.
void State::note_leaving(WorkerRecord& worker) {
  chronicle_.offered.add(worker.gone_at, {.change = -all_cpus_of(worker)});
  while (!worker.load.shares().empty()) {
    const auto [job, cpus] = worker.load.shares().back();
    note_change(worker.load, job, worker.gone_at, {.change = -static_cast<std::int64_t>(cpus)});
  }
  for (const pb::Card& card : worker.config.cards()) {
    chronicle_.tenures.set({worker.config.hostname(), card.name()}, worker.id, {}, worker.gone_at);
  }
}

void State::on_occupied(const pb::Fact::Occupied& fact) {
  const WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (worker == nullptr || std::cmp_greater_equal(fact.card(), worker->config.cards_size())) {
    return;
  }
  std::vector<pb::Tenure> holders;
  for (const std::uint32_t id : fact.jobs()) {
    pb::Tenure& holder = holders.emplace_back();
    holder.set_job(id);
    holder.set_worker(fact.worker());
    const Job* job = find_in(jobs_, JobId{id});
    if (job == nullptr) continue;
    holder.set_name(std::string{head(job->shown_name(), kChronicledNameBytes)});
    holder.set_is_lease(job->is_lease());
  }
  const pb::Card& card = worker->config.cards(static_cast<int>(fact.card()));
  chronicle_.tenures.set({worker->config.hostname(), card.name()}, worker->id, holders, time_);
}

void State::on_chronicled(pb::Chronicled& fact) {
  if (fact.has_run()) chronicle_.restore(fact.run());
  if (Job* job = fact.has_job() ? find_in(jobs_, JobId{fact.job().id()}) : nullptr) {
    job->forecast.restore(fact.job().forecast());
  }
  if (fact.has_card()) chronicle_.tenures.restore(std::move(*fact.mutable_card()));
  const Stint* worker = fact.has_worker() ? mention_stint(WorkerId{fact.worker().id()}) : nullptr;
  if (worker == nullptr) return;
  if (worker->departure) return former_workers_.set_timeline(worker->id, fact.worker().busy());
  workers_.at(worker->id).load.busy.restore(fact.worker().busy());
}

}  // namespace towline::core
