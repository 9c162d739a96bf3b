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

}  // namespace towline::app
