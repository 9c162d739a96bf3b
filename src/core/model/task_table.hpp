// The state of every task in an array.
//
// Tasks are handed out in order of id, so those that were ever touched form a prefix. Only they
// have records; the rest, however many, cost nothing.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/id_set.hpp"
#include "base/ids.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

struct TaskRecord {
  WallTime started_at;  // Zero unless the current attempt has started.
  WallTime ended_at;
  WorkerId worker{};
  std::uint32_t instance = 0;
  std::uint32_t failure = 0;  // From TaskTable::intern(), for a failed task.
  std::uint16_t crashes = 0;
  pb::TaskState state = pb::WAITING;
};
static_assert(sizeof(TaskRecord) <= 40);

class TaskTable {
 public:
  explicit TaskTable(IdSet ids);

  [[nodiscard]] const IdSet& ids() const { return ids_; }
  [[nodiscard]] std::uint64_t count(pb::TaskState state) const { return counts_.at(state); }
  [[nodiscard]] std::uint64_t unfinished() const;
  // How many tasks, from the first, have records.
  [[nodiscard]] std::uint64_t touched() const { return records_.size(); }

  [[nodiscard]] std::optional<TaskRecord> find(TaskId id) const;
  [[nodiscard]] TaskRecord at(std::uint64_t position) const;
  [[nodiscard]] pb::TaskInfo describe(std::uint64_t position) const;
  // The first waiting tasks, at most `limit` of them.
  [[nodiscard]] std::vector<TaskId> first_waiting(std::size_t limit) const;

  void set(TaskId id, const TaskRecord& record);
  void cancel_waiting();
  // Most failures in an array are alike, so each distinct one is stored once.
  std::uint32_t intern(const pb::Outcome& failure);

 private:
  IdSet ids_;
  std::deque<TaskRecord> records_;
  std::set<std::uint64_t> waiting_again_;  // The positions of waiting tasks that have records.
  pb::TaskState untouched_state_ = pb::WAITING;
  std::array<std::uint64_t, pb::TaskState_ARRAYSIZE> counts_{};
  std::map<std::string, std::uint32_t> failure_numbers_;
  std::vector<pb::Outcome> failures_;
};

}  // namespace towline::core
