// The tables that describe one job or one task.
#pragma once

#include "app/cli/views/table.hpp"
#include "app/cli/views/view.hpp"

namespace towline::app {

Result<Table> job_record(const JobReport& job, const Hostnames& hosts);
Table task_record(const JobReport& job, const pb::TaskInfo& task, const pb::TaskSpec& spec,
                  const Hostnames& hosts, const Text& error);
void print_preview(Console& console, const core::Preview& preview);
void print_explanation(Console& console, const core::Explanation& explanation);

}  // namespace towline::app
