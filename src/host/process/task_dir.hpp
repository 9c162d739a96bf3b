// The directory that a task has to itself. All of this can block, so none of it is for the loop.
#pragma once

#include <string>

#include "base/result.hpp"
#include "launch.pb.h"

namespace towline::host {

// With the launch's files in it.
Result<> make_task_dir(const pb::Launch& launch);

// What a task gave as the reason for its failure. Empty if it left no such file.
std::string read_error_file(const std::string& path);

// Also where the task has made directories read-only. Links are not followed. True if it is gone.
bool remove_tree(const std::string& path);
// All whose path begins with `prefix`, which must go beyond its last slash.
void remove_trees_beginning(const std::string& prefix);

}  // namespace towline::host
