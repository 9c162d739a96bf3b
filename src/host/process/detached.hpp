// Starts this same program again, as a process that owes nothing to its parent.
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
  int err = -1;
};

// In a session of its own, with no signal blocked or ignored.
// `args` begins with the name that it is to go by.
Result<pid_t> spawn_self(std::vector<std::string> args, Stdio stdio);

// Null-terminated pointers into `strings`, for exec.
std::vector<char*> c_strings(std::vector<std::string>& strings);

}  // namespace towline::host
