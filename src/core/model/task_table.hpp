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
  float cpu_seconds = 0;
  std::uint32_t peak_kib = 0;
  std::uint16_t crashes = 0;
  std::uint16_t edits = 0;  // How many of its submit's it had when it was assigned.
  std::uint8_t variant = 0;
  pb::TaskState state = pb::WAITING;

  void set_usage(const pb::Usage& usage) {
    cpu_seconds = usage.cpu_seconds();
    peak_kib = usage.peak_kib();
  }
  void count_crash() {
    if (crashes < UINT16_MAX) ++crashes;
  }
  [[nodiscard]] bool is_active() const { return state == pb::ASSIGNED || state == pb::RUNNING; }
  bool operator==(const TaskRecord&) const = default;
};
static_assert(sizeof(TaskRecord) <= 48);

inline TaskRecord waiting_again(const TaskRecord& record, bool may_have_started) {
  return {.instance = record.instance + (may_have_started ? 1 : 0), .crashes = record.crashes};
}

class TaskTable {
 public:
  explicit TaskTable(std::uint32_t size = 0) : size_(size), waiting_(size) {}

  [[nodiscard]] TaskRecord at(std::uint32_t position) const {
    const TaskRecord* stored = stored_at(position);
    if (stored == nullptr) return untouched();
    TaskRecord record = *stored;
    record.state = read(record.state);
    return record;
  }
  [[nodiscard]] pb::TaskState state_at(std::uint32_t position) const {
    const TaskRecord* stored = stored_at(position);
    return stored != nullptr ? read(stored->state) : rest_;
  }
  // From here on, all tasks are like untouched().
  [[nodiscard]] std::uint32_t touched() const { return touched_; }
  [[nodiscard]] TaskRecord untouched() const { return {.state = rest_}; }
  [[nodiscard]] std::uint32_t waiting() const { return waiting_; }

  void set(std::uint32_t position, const TaskRecord& record);
  // No task can wait after this, until reopen().
  void end_waiting(pb::TaskState state);
  // Those that end_waiting() has aborted wait again, and canceled ones stay so. Gives how many
  // wait.
  std::uint32_t reopen();

 private:
  static constexpr std::uint32_t kPage = 1024;

  [[nodiscard]] const TaskRecord* stored_at(std::uint32_t position) const {
    if (position >= touched_) return nullptr;
    const std::vector<TaskRecord>& page = pages_[position / kPage];
    return position % kPage < page.size() ? &page[position % kPage] : nullptr;
  }
  [[nodiscard]] pb::TaskState read(pb::TaskState stored) const {
    return stored == pb::WAITING ? rest_ : stored;
  }

  std::vector<std::vector<TaskRecord>> pages_;
  std::uint32_t size_;
  std::uint32_t touched_ = 0;
  std::uint32_t waiting_;
  std::uint32_t ended_ = 0;  // By end_waiting().
  pb::TaskState rest_ = pb::WAITING;
};

}  // namespace towline::core
