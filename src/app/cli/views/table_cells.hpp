// What goes into the cells of the tables.
#pragma once

#include <string>
#include <string_view>

#include "app/cli/views/view.hpp"

namespace towline::app::cells {

std::string utc_date(std::int64_t unix_ns);
// Empty for a time that is unset.
std::string local_date(std::int64_t unix_ns);
std::string duration_or_none(std::int64_t ns);
// Until now if it has not ended, and empty if it has not started.
std::string makespan(std::int64_t started_ns, std::int64_t ended_ns);

std::string short_name(std::string_view name);
Text job_state(const pb::JobInfo& job);
// How many, and their ids.
std::string tasks(const std::vector<pb::SubmitInfo>& submits);
std::string workers(const pb::JobInfo& job, const Hostnames& hosts);
std::string worker(const pb::TaskInfo& task, const Hostnames& hosts);

std::string command(const pb::TaskSpec& task);
std::string environment(const pb::TaskSpec& task);
std::string request(const pb::TaskSpec& task);
std::string_view pin(const pb::TaskSpec& task);
std::string crash_limit(const pb::TaskSpec& task);
std::string sink(const pb::Sink& sink);

}  // namespace towline::app::cells
