#include "core/model/job.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"

namespace towline::core {
namespace {

Result<> validate_task(const pb::TaskSpec& task) {
  if (task.args().empty() || task.args(0).empty()) return fail("the program to run is missing");
  if (task.ByteSizeLong() > limits::kCommandBytes) {
    return fail("the command and its environment are over the limit of {} MiB",
                limits::kCommandBytes / limits::kMiB);
  }
  if (task.cpus() > limits::kCpus) return fail("a task may ask for at most {} cpus", limits::kCpus);
  if (task.time_limit() < 0 || Duration{task.time_limit()} > limits::kDuration) {
    return fail("the time limit is out of range");
  }
  if (std::ranges::count(placeholders_in(task.cwd()), "CWD") > 0) {
    return fail("the working directory cannot contain %{{CWD}}; did you mean %{{SUBMIT_DIR}}?");
  }
  return {};
}

}  // namespace

Result<IdSet> validate(const pb::JobSpec& spec) {
  TRY(validate_task(spec.task()));
  if (spec.name().size() > limits::kNameBytes) {
    return fail("the job's name is over the limit of {} bytes", limits::kNameBytes);
  }
  if (spec.name().find_first_of("\t\n") != std::string::npos) {
    return fail("a job's name cannot contain a tab or a newline");
  }
  IdSet ids = TRY(id_set_from(spec.ids()));
  if (ids.size() > limits::kTasksPerArray) {
    return fail("{} tasks are over the limit of {} in one array; submit them as several jobs",
                ids.size(), limits::kTasksPerArray);
  }
  if (spec.has_entries() && std::cmp_not_equal(std::ranges::count(spec.entries(), 0), ids.size())) {
    return fail("the job does not have one entry for each task");
  }
  return ids;
}

Job::Job(JobId id, pb::JobSpec spec, IdSet ids, WallTime submitted_at)
    : id(id),
      spec(std::move(spec)),
      tasks(std::move(ids)),
      submitted_at(submitted_at),
      last_ended_at(submitted_at) {
  if (!this->spec.has_entries()) return;
  entry_offsets.reserve(tasks.ids().size());
  for (std::size_t offset = 0; entry_offsets.size() < tasks.ids().size();) {
    entry_offsets.push_back(static_cast<std::uint32_t>(offset));
    offset = this->spec.entries().find('\0', offset) + 1;
  }
}

std::optional<std::string_view> Job::entry_of(TaskId task) const {
  if (!spec.has_entries()) return std::nullopt;
  return &spec.entries()[entry_offsets.at(tasks.ids().count_below(raw(task)))];
}

}  // namespace towline::core
