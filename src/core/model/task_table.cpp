#include "core/model/task_table.hpp"

#include "base/check.hpp"

namespace towline::core {

TaskTable::TaskTable(IdSet ids) : ids_(std::move(ids)) { counts_[pb::WAITING] = ids_.size(); }

std::uint64_t TaskTable::unfinished() const {
  return count(pb::WAITING) + count(pb::ASSIGNED) + count(pb::RUNNING);
}

std::optional<TaskRecord> TaskTable::find(TaskId id) const {
  const auto position = ids_.position_of(raw(id));
  if (!position) return std::nullopt;
  return at(*position);
}

TaskRecord TaskTable::at(std::uint64_t position) const {
  return position < records_.size() ? records_[position] : TaskRecord{.state = untouched_state_};
}

pb::TaskInfo TaskTable::describe(std::uint64_t position) const {
  const TaskRecord record = at(position);
  pb::TaskInfo info;
  info.set_id(ids_.at(position));
  info.set_state(record.state);
  info.set_instance(record.instance);
  info.set_worker(raw(record.worker));
  info.set_started_at(to_unix_ns(record.started_at));
  info.set_ended_at(to_unix_ns(record.ended_at));
  info.set_crashes(record.crashes);
  if (record.state == pb::FAILED) *info.mutable_failure() = failures_.at(record.failure);
  return info;
}

std::vector<TaskId> TaskTable::first_waiting(std::size_t limit) const {
  const std::size_t wanted = std::min<std::uint64_t>(limit, count(pb::WAITING));
  std::vector<TaskId> tasks;
  auto again = waiting_again_.begin();
  std::uint64_t untouched = records_.size();
  while (tasks.size() < wanted) {
    tasks.push_back(TaskId{ids_.at(again != waiting_again_.end() ? *again++ : untouched++)});
  }
  return tasks;
}

void TaskTable::set(TaskId id, const TaskRecord& record) {
  const auto found = ids_.position_of(raw(id));
  TOWLINE_CHECK(found.has_value());
  const std::uint64_t position = *found;
  while (records_.size() <= position) {
    // Tasks are skipped only where a damaged journal lost their facts.
    const bool skipped = records_.size() < position;
    if (skipped && untouched_state_ == pb::WAITING) waiting_again_.insert(records_.size());
    records_.push_back({.state = untouched_state_});
  }
  --counts_.at(records_[position].state);
  ++counts_.at(record.state);
  records_[position] = record;
  if (record.state == pb::WAITING) {
    waiting_again_.insert(position);
  } else {
    waiting_again_.erase(position);
  }
}

void TaskTable::cancel_waiting() {
  for (const std::uint64_t position : waiting_again_) records_[position].state = pb::CANCELED;
  waiting_again_.clear();
  untouched_state_ = pb::CANCELED;
  counts_[pb::CANCELED] += std::exchange(counts_[pb::WAITING], 0);
}

std::uint32_t TaskTable::intern(const pb::Outcome& failure) {
  const auto [entry, is_new] = failure_numbers_.try_emplace(
      failure.SerializeAsString(), static_cast<std::uint32_t>(failures_.size()));
  if (is_new) failures_.push_back(failure);
  return entry->second;
}

}  // namespace towline::core
