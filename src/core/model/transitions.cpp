// The only ways in which tasks change. They keep dependents, the ready queue, workers' holdings and
// the indexes in step. A task that has ended changes again only in reruns.cpp.
#include <algorithm>

#include "base/containers.hpp"
#include "core/model/state.hpp"

namespace towline::core {

void State::update(Job& job, Place place, const TaskRecord& record) {
  change(job, place, record);
  if (Dependencies* dependencies = job.submit(place.submit).dependencies()) {
    if (record.state == pb::FAILED) abort_dependents(job, place);
    if (record.state == pb::FINISHED) {
      for (const std::uint32_t position : dependencies->finish(place.position)) {
        const Place freed{place.submit, position};
        // A snapshot can give a task that rests before those that it depends on.
        const bool rests = job.reruns_at(freed).rests_until() != 0;
        set_ready(job, freed, job.at(freed).state == pb::WAITING && !rests);
      }
    }
  }
  if (job.unfinished() == 0) reindex(job);
}

void State::change(Job& job, Place place, const TaskRecord& record) {
  const TaskKey key{job.id, job.id_at(place)};
  const TaskRecord before = job.at(place);
  const Submit& submit = job.submit(place.submit);
  if (record.state == pb::WAITING && before.worker != WorkerId{} &&
      before.edits < submit.edits().size()) {
    drop_outdated_growth(job, place, before.edits);
  }
  retained_bytes_ -= submit.tasks.touched() * kSnapshotBytesPerTask;
  job.set(place, record);
  retained_bytes_ += submit.tasks.touched() * kSnapshotBytesPerTask;
  job.last_ended_at = std::max(job.last_ended_at, record.ended_at);

  set_ready(job, place, is_ready(job, place));

  const bool is_dying = record.state == pb::CANCELED || record.state == pb::ABORTED;
  const bool stays = before.is_active() && record.state == pb::RUNNING &&
                     record.worker == before.worker && record.instance == before.instance;
  if (before.is_active() && !is_dying && !stays) release(workers_.at(before.worker), key);
  if (const auto* hosts = before.is_active() && !stays ? find_in(hosts_, key) : nullptr) {
    for (const WorkerId host : *hosts) witness_->on_guest_over(host);
  }
  if (record.state == pb::WAITING) job.other_workers.erase(key.task);
  if (WorkerRecord* worker = find_in(workers_, record.worker)) {
    if (record.is_active() && !stays) hold(*worker, job, place);
    if (record.state == pb::RUNNING) note_start(*worker, job, key.task, record.started_at);
    if (record.started_at > worker->last_started_at) {
      worker->last_started = key;
      worker->last_started_at = record.started_at;
    }
    if (record.started_at != WallTime{}) {
      job.workers.insert(worker->id);
      if (const auto* others = find_in(job.other_workers, key.task)) {
        job.workers.insert(others->begin(), others->end());
      }
    }
  }
  if (record.state == pb::FAILED) note_failure(job, place, record, job.failure_of(record));
  witness_->on_task(job, place, before);
}

void State::abort_dependents(Job& job, Place failed) {
  const Dependencies& dependencies = *job.submit(failed.submit).dependencies();
  for (std::vector<std::uint32_t> causes{failed.position}; !causes.empty();) {
    const std::uint32_t cause = causes.back();
    causes.pop_back();
    for (const std::uint32_t position : dependencies.dependents_of(cause)) {
      if (job.at({failed.submit, position}).state != pb::WAITING) continue;
      const Place place{failed.submit, position};
      change(job, place, {.instance = job.at(place).instance, .state = pb::ABORTED});
      causes.push_back(position);
    }
  }
}

bool State::is_ready(const Job& job, Place place) const {
  const Dependencies* dependencies = job.submit(place.submit).dependencies();
  const bool is_free = dependencies == nullptr || dependencies->unfinished(place.position) == 0;
  return is_free && job.at(place).state == pb::WAITING && job.reruns_at(place).rests_until() == 0 &&
         !hosts_.contains({job.id, job.id_at(place)});
}

void State::set_ready(Job& job, Place place, bool is_ready) {
  Submit& submit = job.submit(place.submit);
  const std::uint32_t number = submit.lot_at(place.position);
  Lot& lot = submit.lots[number];
  is_ready ? lot.ready.insert(place.position) : lot.ready.erase(place.position);
  offer(job, {job.id, place.submit, number});
}

void State::end_waiting(Job& job, std::uint32_t number, pb::TaskState state) {
  Submit& submit = job.submit(number);
  witness_->on_ending_waiting(job, submit, state);
  job.end_waiting(number, state);
  for (std::uint32_t lot = 0; lot < submit.lots.size(); ++lot) {
    submit.lots[lot].ready = {};
    offer(job, {job.id, number, lot});
  }
}

void State::end_unfinished(Job& job, pb::TaskState state, WallTime time) {
  job.last_ended_at = std::max(job.last_ended_at, time);
  for (std::uint32_t number = 0; number < job.submits(); ++number) {
    if (job.submit(number).tasks.waiting() > 0) end_waiting(job, number, state);
  }
  for (const WorkerId worker : job.holders) {
    for (const Attempt& attempt : workers_.at(worker).attempts_of(job.id)) {
      auto record = find_active(attempt);
      if (!record) continue;
      record->state = state;
      record->ended_at = time;
      change(job, job.find(attempt.task).value(), *record);
    }
  }
  reindex(job);
}

void State::enforce_max_fails(Job& job, WallTime time) {
  if (job.max_fails && job.count(pb::FAILED) > *job.max_fails && job.unfinished() > 0) {
    end_unfinished(job, pb::ABORTED, time);
  }
}

void State::hold(WorkerRecord& worker, Job& job, Place place) {
  const TaskKey key{job.id, job.id_at(place)};
  const TaskRecord record = job.at(place);
  const Lot& lot = job.lot_at(place);
  release(worker, key);
  WorkerRecord::Holding& holding = worker.held[key];
  holding = {record.instance, {lot.shape, record.variant, lot.priority}};
  // A snapshot gives the edits first, also those that this attempt is too old for.
  if (const Submit& submit = job.submit(place.submit); record.edits < submit.edits().size()) {
    const pb::TaskSpec task = job.task_at(place);
    holding.use = {submit.shape_of(task, shapes_), record.variant, task.priority()};
  }
  ++worker.usage[holding.use];
  job.holders.insert(worker.id);

  if (const auto* others = find_in(job.other_workers, key.task)) holding.other_workers = *others;
  for (const WorkerId id : holding.other_workers) {
    WorkerRecord* other = mention(id);
    if (other != nullptr && !other->departure) {
      other->loan = {key, lot.shape->variants[record.variant].nodes};
    }
  }
}

void State::release(WorkerRecord& worker, TaskKey key) {
  const auto entry = worker.held.extract(key);
  if (!entry) return;
  if (entry.mapped().is_counted) note_holding(worker, key.job, entry.mapped(), false, time_);
  const auto use = worker.usage.find(entry.mapped().use);
  if (--use->second == 0) worker.usage.erase(use);
  if (Job* job = worker.holds_any_of(key.job) ? nullptr : find_in(jobs_, key.job)) {
    job->holders.erase(worker.id);
    if (job->holders.empty() && job->has_ended()) just_settled_.push_back(job->id);
  }
  witness_->on_relieved(worker.id);

  for (const WorkerId id : entry.mapped().other_workers) {
    WorkerRecord* other = find_in(workers_, id);
    if (other == nullptr || !other->loan || other->loan->task != key) continue;
    other->loan.reset();
    witness_->on_relieved(id);
  }
}

void State::reindex(const Job& job) {
  if (job.unfinished() > 0) {
    unfinished_jobs_.insert(job.id);
  } else if (unfinished_jobs_.erase(job.id) > 0) {
    witness_->on_settled(job);
    just_settled_.push_back(job.id);
  }
}

}  // namespace towline::core
