// Which variables a task sees.
#pragma once

#include <string_view>
#include <vector>

#include "launch.pb.h"

namespace towline::core {

// What a manager granted to the worker is not the submitter's to replace.
bool describes_the_machine(std::string_view name);

// The launch's own variables over the submitter's, if it has those, and else over the worker's.
// The result ends with null, and points into the arguments.
std::vector<char*> merge_environment(char* const* workers, pb::Launch& launch);

}  // namespace towline::core
