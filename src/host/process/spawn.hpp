// Starts helpers: this same program, or ssh. Tasks start elsewhere.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "io/fd.hpp"

namespace towline::host {

// Descriptors for the new process. It gets /dev/null for those that are -1, and no others at all,
// so it never holds a caller's pipe open.
struct Stdio {
  int in = -1;
  int out = -1;
  int err = -1;
};

enum class Session : std::uint8_t { ours, own };

// With no signal blocked or ignored. `program` is sought in PATH.
Result<pid_t> spawn(const std::string& program, std::vector<std::string> args, Stdio stdio,
                    Session session);

// "exit code 2", "signal 9": how a process ended, from what waitpid() gave.
std::string describe_status(int status);

// Null-terminated pointers into `strings`, for exec.
std::vector<char*> c_strings(std::vector<std::string>& strings);

}  // namespace towline::host
