#include "core/model/job.hpp"

#include <iterator>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/policy.hpp"

namespace towline::core {

Job::Job(JobId id, const pb::JobSpec& spec, WallTime time, StateCounts& totals)
    : id(id),
      name(spec.name()),
      max_fails(spec.has_max_fails() ? std::optional{spec.max_fails()} : std::nullopt),
      opened_with(spec.opens() ? std::optional{Token{spec.token()}} : std::nullopt),
      is_open(spec.opens()),
      submitted_at(time),
      last_ended_at(time),
      totals_(&totals) {
  gate.set_max_running(spec.max_running());
  if (is_open) environment = spec.task().submitter_env();
}

void Job::leave_totals() {
  for (std::size_t state = 0; state < counts_.size(); ++state) {
    totals_->at(state) -= counts_.at(state);
  }
}

void Job::recount(pb::TaskState from, pb::TaskState to, std::uint64_t tasks) {
  for (StateCounts* counts : {&counts_, totals_}) {
    counts->at(from) -= tasks;
    counts->at(to) += tasks;
  }
}

std::optional<TaskId> Job::first_shared(const IdSet& ids) const {
  for (auto theirs = ids.first_from(0); theirs;) {
    const auto place = first_from(*theirs);
    if (!place) break;
    const TaskId ours = id_at(*place);
    if (raw(ours) == *theirs) return ours;
    theirs = ids.first_from(raw(ours));
  }
  return std::nullopt;
}

void Job::add(std::unique_ptr<Submit> submit) {
  if (const auto ranges = submit->ids().ranges(); !ranges.empty()) {
    const auto end = split_at(std::uint64_t{ranges.back().last} + 1);
    for (auto stretch = split_at(ranges.front().first); stretch != end; ++stretch) {
      stretch->second.push_back(submits());
    }
  }
  counts_[pb::WAITING] += submit->ids().size();
  (*totals_)[pb::WAITING] += submit->ids().size();
  submits_.push_back(std::move(submit));
}

Job::Stretches::iterator Job::split_at(std::uint64_t id) {
  return stretches_.try_emplace(id, std::prev(stretches_.upper_bound(id))->second).first;
}

std::uint32_t Job::submit_with(TaskId task) const {
  for (const std::uint32_t number : std::prev(stretches_.upper_bound(raw(task)))->second) {
    if (submit(number).ids().contains(raw(task))) return number;
  }
  return submits();
}

std::optional<Place> Job::first_from(std::uint64_t id) const {
  for (auto next = stretches_.upper_bound(id); next != stretches_.end(); ++next) {
    std::uint64_t lowest = next->first;
    for (const std::uint32_t number : std::prev(next)->second) {
      const auto found = submit(number).ids().first_from(id);
      if (found && *found < lowest) lowest = *found;
    }
    if (lowest < next->first) return find(TaskId{static_cast<std::uint32_t>(lowest)});
  }
  return std::nullopt;
}

std::uint64_t Job::next_id() const { return stretches_.rbegin()->first; }

pb::TaskInfo Job::describe(Place place) const {
  const TaskRecord record = at(place);
  pb::TaskInfo info;
  info.set_id(raw(id_at(place)));
  info.set_state(record.state);
  info.set_instance(record.instance);
  info.set_worker(raw(record.worker));
  info.set_started_at(to_unix_ns(record.started_at));
  info.set_ended_at(to_unix_ns(record.ended_at));
  info.set_crashes(record.crashes);
  info.set_variant(record.variant);
  if (record.state == pb::FAILED) *info.mutable_failure() = failures_.at(record.failure);
  if (const auto* others = find_in(other_workers, TaskId{info.id()})) {
    for (const WorkerId other : *others) info.add_other_workers(raw(other));
  }
  info.set_edits(record.edits);
  if (record.peak_kib > 0) {
    info.mutable_usage()->set_cpu_seconds(record.cpu_seconds);
    info.mutable_usage()->set_peak_kib(record.peak_kib);
  }
  if (const auto* its = find_in(reruns, TaskId{info.id()})) *info.mutable_reruns() = *its;
  return info;
}

pb::TaskSpec Job::task_at(Place place) const {
  const TaskRecord record = at(place);
  pb::TaskSpec task =
      submit(place.submit)
          .task_at(place.position, record.worker == WorkerId{} ? SIZE_MAX : record.edits);
  if (task.policy().is_call() && !environment.empty()) task.set_submitter_env(environment);
  grow_memory(task, reruns_at(place).memory_steps());
  return task;
}

const pb::Reruns& Job::reruns_at(Place place) const {
  const pb::Reruns* its = reruns.empty() ? nullptr : find_in(reruns, id_at(place));
  return its != nullptr ? *its : pb::Reruns::default_instance();
}

bool Job::keeps_last_output(Place place) const {
  return at(place).instance > 0 && keeps_outputs(lot_at(place).shape->policy, reruns_at(place));
}

bool Job::is_relayed() const { return submits() > 0 && core::is_relayed(submit(0).spec().task()); }

void Job::set(Place place, const TaskRecord& record) {
  const pb::TaskState before = state_at(place);
  submit(place.submit).tasks.set(place.position, record);
  recount(before, state_at(place), 1);
}

void Job::end_waiting(std::uint32_t number, pb::TaskState state) {
  TaskTable& tasks = submit(number).tasks;
  recount(pb::WAITING, state, tasks.waiting());
  tasks.end_waiting(state);
}

void Job::reopen(std::uint32_t number) {
  recount(pb::ABORTED, pb::WAITING, submit(number).tasks.reopen());
}

std::uint32_t Job::intern(const pb::Outcome& failure) {
  const auto [entry, is_new] = failure_numbers_.try_emplace(
      failure.SerializeAsString(), static_cast<std::uint32_t>(failures_.size()));
  if (is_new) failures_.push_back(failure);
  return entry->second;
}

}  // namespace towline::core
