// The only ways in which tasks change. They keep dependents, the ready queue, workers' holdings and
// the indexes in step. A task that has ended changes again only in reruns.cpp.
#include <algorithm>

#include "base/containers.hpp"
#include "core/model/state.hpp"

namespace towline::core {

void State::update(Job& job, Place place, const TaskRecord& record) {
  change(job, place, record);
  if (job.submit(place.submit).dependencies() != nullptr) {
    if (record.state == pb::FAILED) abort_dependents(job, place);
    if (record.state == pb::FINISHED) free_dependents(job, place);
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

  const bool affects_queue =
      before.state == pb::WAITING || record.state == pb::WAITING || job.gate.max_running() > 0;
  if (affects_queue) set_ready(job, place, is_ready(job, place));

  const bool is_dying = record.state == pb::CANCELED || record.state == pb::ABORTED;
  const bool stays = before.is_active() && record.state == pb::RUNNING &&
                     record.worker == before.worker && record.instance == before.instance;
  if (before.is_active() && !is_dying && !stays) release(workers_.at(before.worker), key);
  if (const auto* hosts = before.is_active() && !stays ? find_in(hosts_, key) : nullptr) {
    for (const WorkerId host : *hosts) witness_->on_guest_over(host);
  }
  if (record.state == pb::WAITING) job.other_workers.erase(key.task);
  WorkerRecord* worker = find_in(workers_, record.worker);
  if (worker != nullptr) {
    if (record.is_active() && !stays) hold(*worker, job, place);
    if (record.state == pb::RUNNING) note_start(*worker, job, key.task, record.started_at);
  }
  if (record.started_at != WallTime{}) {
    Stint* stint = worker != nullptr ? worker : former_workers_.find(record.worker);
    if (stint != nullptr) note_running(*stint, job, key.task, record.started_at);
  }
  if (record.state == pb::FAILED) note_failure(job, place, record, job.failure_of(record));
  witness_->on_task(job, place, before);
}

// What change() would do for each. Nearly all tasks of a large array leave this way, and it saves a
// third of a restart.
void State::assign_fresh(Job& job, Place first, std::uint32_t tasks, WorkerRecord& worker,
                         std::uint32_t variant) {
  Submit& submit = job.submit(first.submit);
  const std::uint32_t lot_number = submit.lot_at(first.position);
  Lot& lot = submit.lots[lot_number];
  const TaskRecord record{.worker = worker.id,
                          .edits = static_cast<std::uint16_t>(submit.edits().size()),
                          .variant = static_cast<std::uint8_t>(variant),
                          .state = pb::ASSIGNED};
  const std::uint32_t end = first.position + tasks;
  retained_bytes_ += (end - submit.tasks.touched()) * kSnapshotBytesPerTask;
  for (Place place = first; place.position < end; ++place.position) {
    job.set(place, record);
    lot.ready.erase(place.position);
  }
  offer(job, {job.id, first.submit, lot_number});

  const Use use{lot.shape, variant, lot.priority};
  worker.held.add({job.id, job.id_at(first)}, {.use = use}, tasks);
  worker.usage[use] += tasks;
  job.holders.insert(worker.id);
}

void State::note_running(Stint& worker, Job& job, TaskId task, WallTime started_at) {
  if (worker.last_started.job != job.id) job.workers.insert(worker.id);
  if (const auto* others = find_in(job.other_workers, task)) {
    job.workers.insert(others->begin(), others->end());
  }
  if (started_at <= worker.last_started_at) return;
  worker.last_started = {job.id, task};
  worker.last_started_at = started_at;
}

void State::free_dependents(Job& job, Place finished) {
  job.submit(finished.submit)
      .dependencies()
      ->finish(finished.position, [&](std::uint32_t position) {
        const Place freed{finished.submit, position};
        set_ready(job, freed, is_ready(job, freed));
      });
}

void State::abort_dependents(Job& job, Place failed) {
  const Dependencies& dependencies = *job.submit(failed.submit).dependencies();
  for (std::vector<std::uint32_t> causes{failed.position}; !causes.empty();) {
    const std::uint32_t cause = causes.back();
    causes.pop_back();
    for (const std::uint32_t position : dependencies.dependents_of(cause)) {
      if (job.state_at({failed.submit, position}) != pb::WAITING) continue;
      const Place place{failed.submit, position};
      change(job, place, {.instance = job.at(place).instance, .state = pb::ABORTED});
      causes.push_back(position);
    }
  }
}

bool State::is_ready(const Job& job, Place place) const {
  const Dependencies* dependencies = job.submit(place.submit).dependencies();
  const bool is_free = dependencies == nullptr || dependencies->unfinished(place.position) == 0;
  return is_free && job.state_at(place) == pb::WAITING && job.reruns_at(place).rests_until() == 0 &&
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
  Holding holding{record.instance, {lot.shape, record.variant, lot.priority}};
  // A snapshot gives the edits first, also those that this attempt is too old for.
  if (const Submit& submit = job.submit(place.submit); record.edits < submit.edits().size()) {
    const pb::TaskSpec task = job.task_at(place);
    holding.use = {submit.shape_of(task, shapes_), record.variant, task.priority()};
  }
  ++worker.usage[holding.use];
  if (!worker.held.has_any_of(job.id)) job.holders.insert(worker.id);

  if (const auto* others = find_in(job.other_workers, key.task)) holding.other_workers = *others;
  for (const WorkerId id : holding.other_workers) {
    if (WorkerRecord* other = mention(id)) {
      other->loan = {key, lot.shape->variants[record.variant].nodes};
    }
  }
  worker.held.add(key, std::move(holding));
}

void State::release(WorkerRecord& worker, TaskKey key) {
  const Holding* holding = worker.held.find(key);
  if (holding == nullptr) return;
  if (holding->is_counted) note_holding(worker, key.job, *holding, false, time_);
  const auto use = worker.usage.find(holding->use);
  if (--use->second == 0) worker.usage.erase(use);
  const std::vector<WorkerId> other_workers = holding->other_workers;
  worker.held.erase(key);
  if (Job* job = worker.held.has_any_of(key.job) ? nullptr : find_in(jobs_, key.job)) {
    job->holders.erase(worker.id);
    if (job->holders.empty() && job->has_ended()) just_settled_.push_back(job->id);
  }
  witness_->on_relieved(worker.id);

  for (const WorkerId id : other_workers) {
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
