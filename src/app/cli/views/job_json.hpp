// Jobs and tasks in JSON.
#pragma once

#include "app/cli/views/json.hpp"
#include "app/cli/views/view.hpp"

namespace towline::app::json {

Json job(const pb::JobInfo& info);
Json job_summary(const View::JobsByState& jobs);
Json description(const pb::TaskSpec& task);
Json task(const JobReport& job, const pb::TaskInfo& info, const pb::TaskSpec& spec);
Json preview(const core::Preview& preview);
Json explanation(const core::Explanation& explained);

// "All", or {"Compact": amount} and the like.
Json request(const pb::Need& need);
// {"secs": ..., "nanos": ...}.
Json secs_and_nanos(Duration span);

}  // namespace towline::app::json
