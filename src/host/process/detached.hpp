// Starts this same program again, as a process that owes nothing to its parent.
#pragma once

#include "host/process/spawn.hpp"

namespace towline::host {

// In a session of its own. `args` begins with the name that it is to go by.
Result<pid_t> spawn_self(std::vector<std::string> args, Stdio stdio);

// For a library in another program: what spawn_self() is to start. Call it first.
void use_program(std::string path);

}  // namespace towline::host
