#include "app/cli/views/job_report.hpp"

#include "core/model/placeholders.hpp"

namespace towline::app {

pb::TaskSpec JobReport::shown(const pb::TaskSpec& spec) const {
  return core::with_job_placeholders(spec, JobId{info.id()}, server_uid);
}

std::optional<TaskPaths> JobReport::paths_of(const pb::TaskInfo& task,
                                             const pb::TaskSpec& spec) const {
  if (task.started_at() == 0) return std::nullopt;
  const core::TaskText text{
      spec, {JobId{info.id()}, TaskId{task.id()}, task.instance()}, server_uid};
  return TaskPaths{text.cwd(), text.sink(spec.out()), text.sink(spec.err())};
}

}  // namespace towline::app
