// Which variables a task sees.
#pragma once

#include <vector>

#include "launch.pb.h"

namespace towline::core {

// The launch's own variables over the submitter's, if it has those, and else over the worker's.
// The result ends with null, and points into the arguments.
std::vector<char*> merge_environment(char* const* workers, pb::Launch& launch);

}  // namespace towline::core
