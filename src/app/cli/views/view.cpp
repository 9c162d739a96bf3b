#include "app/cli/views/view.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "core/model/placeholders.hpp"
#include "io/fd.hpp"

namespace towline::app {

std::optional<TaskPaths> paths_of(const JobReport& job, const pb::TaskInfo& task) {
  if (task.started_at() == 0) return std::nullopt;
  const pb::TaskSpec& spec = job.as_submitted;
  const core::TaskText text{
      spec, {JobId{job.info.id()}, TaskId{task.id()}, task.instance()}, job.server_uid};
  return TaskPaths{text.cwd(), text.sink(spec.out()), text.sink(spec.err())};
}

void View::error(const std::string& message) {
  std::ignore = io::write_all(STDERR_FILENO, fmt::format("Error: {}\n", printable(message)));
}

}  // namespace towline::app
