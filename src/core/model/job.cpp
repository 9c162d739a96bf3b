#include "core/model/job.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"

namespace towline::core {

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
