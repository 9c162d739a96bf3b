// The state of every task in one submit, by position.
//
// Records come in pages, made on first use, so tasks that only wait cost nothing. Ending all of
// those at once costs nothing either: it changes what "waiting" reads as.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

struct TaskRecord {
  WallTime started_at;  // Zero unless the current attempt has started.
  WallTime ended_at;
  WorkerId worker{};
  std::uint32_t instance = 0;
  std::uint32_t failure = 0;  // From Job::intern(), for a failed task.
  std::uint16_t crashes = 0;
  std::uint8_t variant = 0;
  pb::TaskState state = pb::WAITING;

  [[nodiscard]] bool is_active() const { return state == pb::ASSIGNED || state == pb::RUNNING; }
  bool operator==(const TaskRecord&) const = default;
};
static_assert(sizeof(TaskRecord) <= 40);

class TaskTable {
 public:
  explicit TaskTable(std::uint32_t size = 0) : waiting_(size) {}

  [[nodiscard]] TaskRecord at(std::uint32_t position) const;
  // From here on, all tasks are like untouched().
  [[nodiscard]] std::uint32_t touched() const { return touched_; }
  [[nodiscard]] TaskRecord untouched() const { return {.state = rest_}; }
  [[nodiscard]] std::uint32_t waiting() const { return waiting_; }

  void set(std::uint32_t position, const TaskRecord& record);
  // No task can wait after this.
  void end_waiting(pb::TaskState state);

 private:
  static constexpr std::uint32_t kPage = 1024;

  std::vector<std::vector<TaskRecord>> pages_;
  std::uint32_t touched_ = 0;
  std::uint32_t waiting_;
  pb::TaskState rest_ = pb::WAITING;
};

}  // namespace towline::core
