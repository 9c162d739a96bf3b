// What holds for a task whether flags or a job file describe it.
#pragma once

#include <string>

#include "app/cli/input/values.hpp"
#include "core/model/resources.hpp"

namespace towline::app {

pb::Sink file_sink(std::string path);
void set_crash_limit(pb::TaskSpec& task, CrashLimit limit);
// No request means one cpu. Whole nodes come with all their resources, and with a task directory.
void set_requests(pb::TaskSpec& task, core::Variants requests);

// Gives the task the working directory and the sinks that it lacks: `usual` ones, unless it
// streams.
void fill_in_paths(pb::TaskSpec& task, pb::Sink::Kind usual);

// Gives the tasks our environment and umask in place of the worker's. The worker of a background
// server has only those of whichever command happened to wake it.
void pass_on_environment(pb::TaskSpec& task, bool is_background);

}  // namespace towline::app
