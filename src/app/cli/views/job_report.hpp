// A job with its details, and ways to its tasks, which can be too many to hold.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "client.pb.h"

namespace towline::app {

// Where a task that has started runs, and where its output goes.
struct TaskPaths {
  std::string cwd;
  pb::Sink out;
  pb::Sink err;
};

// Its specs are as they were submitted.
struct JobReport {
  using Visit = std::function<Result<>(const pb::TaskInfo&, const pb::TaskSpec&)>;

  [[nodiscard]] bool has_one_submit() const { return !info.has_submits() || info.submits() == 1; }
  [[nodiscard]] bool is_one_array() const { return has_one_submit() && !info.is_graph(); }
  // With the job's own placeholders filled in.
  [[nodiscard]] pb::TaskSpec shown(const pb::TaskSpec& spec) const;
  [[nodiscard]] std::optional<TaskPaths> paths_of(const pb::TaskInfo& task,
                                                  const pb::TaskSpec& spec) const;

  pb::JobInfo info;
  std::string server_uid;
  std::function<Result<std::vector<pb::SubmitInfo>>()> submits;
  std::function<Result<>(const Visit&)> for_each_task;
  std::function<Result<>(const Visit&)> for_each_failed_task;
  std::function<Result<>(std::uint32_t submit, const Visit&)> for_each_task_of;
};

using Hostnames = std::function<std::string(std::uint32_t worker)>;  // Empty if it is unknown.

}  // namespace towline::app
