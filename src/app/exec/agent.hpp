// The far end of `task exec`: one process on each node of a multi-node task, for as long as the
// attempt lasts. Its worker starts it, and ends it with all that it has started. See
// core/worker/guest.hpp for what it prints.
#pragma once

#include <string>

namespace towline::app {

// Gives the exit status.
int run_agent(const std::string& task_dir);

}  // namespace towline::app
