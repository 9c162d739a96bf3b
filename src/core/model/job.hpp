// A job: one command, run once for each id of an array.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "core/model/spec.hpp"
#include "core/model/task_table.hpp"

namespace towline::core {

struct Job {
  // `ids` must be what validate() gave for `spec`.
  Job(JobId id, pb::JobSpec spec, IdSet ids, WallTime submitted_at);

  [[nodiscard]] bool has_ended() const { return tasks.unfinished() == 0; }
  [[nodiscard]] std::optional<std::string_view> entry_of(TaskId task) const;

  JobId id;
  pb::JobSpec spec;
  TaskTable tasks;
  std::vector<std::uint32_t> entry_offsets;  // Into spec.entries(), by position.
  WallTime submitted_at;
  WallTime last_ended_at;  // Of any of its tasks.
  std::optional<std::string> cancel_reason;
  std::set<WorkerId> workers;  // That have started any of its tasks.
};

}  // namespace towline::core
