// Which variables a task sees.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "launch.pb.h"

namespace towline::core {

// What a manager granted to the worker is not the submitter's to replace.
bool describes_the_machine(std::string_view name);

struct Variable {
  explicit Variable(char* assignment);

  char* text;  // NAME=VALUE.
  std::string_view name;
};

// Those of a worker's own that a task may inherit. They are sorted out once, since that takes as
// long as all else that a shepherd does for a task.
std::vector<Variable> heritable(char* const* environment);

// The launch's own variables over the submitter's, if it has those, and else over the worker's.
// The result ends with null, and points into the arguments.
std::vector<char*> merge_environment(std::span<const Variable> workers, pb::Launch& launch);

}  // namespace towline::core
