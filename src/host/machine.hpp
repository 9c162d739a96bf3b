// What this machine knows about processes that ran on it.
#pragma once

#include <string>

#include "base/time.hpp"
#include "model.pb.h"

namespace towline::host {

// Names the machine, its current boot and our pid namespace. Empty if that cannot be told.
const std::string& pid_space();

// True only with proof that a worker and its keeper are both dead: they ran on this very machine,
// and their pids are gone or it has been booted since.
bool is_proven_dead(const pb::WorkerConfig& worker, WallTime joined_at);

}  // namespace towline::host
