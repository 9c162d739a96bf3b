// Fetching what the user selected. An id that does not exist is logged, and as a rule is no
// failure.
#pragma once

#include <optional>
#include <vector>

#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {

inline constexpr const char* kJobsHelp = "Ids like 3 or 1-5,9, or `last`, or `all`";

enum class IfMissing : std::uint8_t { log, fail };

struct TaskFilter {
  void declare(Syntax& syntax);

  std::optional<IdSet> ids;
  States states;
};

Result<std::vector<pb::JobInfo>> find_jobs(Context& context, const pb::Selector& selector,
                                           IfMissing if_missing = IfMissing::log);
Result<std::vector<JobReport>> find_reports(Context& context, const pb::Selector& selector,
                                            const TaskFilter& filter = {},
                                            IfMissing if_missing = IfMissing::log);
// Among the jobs that it comes after.
Result<> resolve_last_job(Context& context, pb::JobSpec& spec);
Result<IdSet> task_ids_of(const JobReport& job);
Result<std::vector<pb::WorkerInfo>> find_workers(Context& context, const pb::Selector& selector,
                                                 IfMissing if_missing = IfMissing::log);
// It fetches only those that `show` asks for, since a long run has had very many workers.
Result<> with_hostnames(Context& context, const std::function<Result<>(const Hostnames&)>& show);

// Logs those of the `selected` that are not among the `found`, which ascend.
void log_missing(std::string_view noun, const pb::Selector& selected, const IdSet& found);
// Logs the tasks that a single job lacks. Several jobs are not expected to have the same ids.
Result<> log_missing_tasks(Context& context, const std::vector<JobReport>& jobs,
                           const std::optional<IdSet>& selected);

inline bool is_under_way(const pb::JobInfo& job) {
  return job.is_open() || core::unfinished(job.counts()) > 0;
}

}  // namespace towline::app
