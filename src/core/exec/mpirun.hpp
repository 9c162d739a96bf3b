// The variables that make a plain `mpirun` start its ranks through `task exec`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace towline::core {

// For Open MPI and for MPICH's Hydra, as NAME=VALUE strings that are each ended by NUL.
std::string mpirun_defaults(const std::string& task_dir);

// Whether one of these variables is the user's own word on what that default settles.
bool is_overruled(std::string_view default_variable, const std::vector<char*>& environment);

// Whether it is a default of some other task's, from within which this one was submitted.
bool is_stale_default(std::string_view variable);

}  // namespace towline::core
