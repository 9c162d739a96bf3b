// What --input and --output mean around a task, on any worker. All of this can block.
#pragma once

#include "base/result.hpp"
#include "launch.pb.h"

namespace towline::host {

// Finds the inputs, and makes the folders that the outputs go to.
Result<> prepare_declared_files(const pb::Launch& launch);
Result<> check_outputs(const pb::Launch& launch);

}  // namespace towline::host
