// Starts the commands of `task exec`.
#pragma once

#include <sys/types.h>

#include "core/exec/command.hpp"
#include "io/fd.hpp"

namespace towline::host {

// Replaces this process. If that fails, it says why on stderr and exits as a shell would.
[[noreturn]] void become(const core::Command& command);

struct StartedCommand {
  pid_t pid = 0;  // Also that of its session.
  io::Fd in;      // None of the three blocks.
  io::Fd out;
  io::Fd err;
};

// The child enters its directory itself, so a hung mount stalls only that command.
Result<StartedCommand> start_command(const core::Command& command);

// As a shell would give it, once the child has ended. It stays a zombie, so that its process group
// can be signalled with no fear that the number has been reused.
std::optional<int> peek_status(pid_t pid);

}  // namespace towline::host
