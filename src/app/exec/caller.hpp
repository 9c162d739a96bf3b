// The near end of `task exec`.
#pragma once

#include "core/exec/command.hpp"

namespace towline::app {

// Runs the command with our stdin, stdout and stderr, and gives its exit status. Our own failures
// are told on stderr, and give core::kExecFailed.
int run_on_node(const Result<core::ExecCall>& call);

}  // namespace towline::app
