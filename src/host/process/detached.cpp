#include "host/process/detached.hpp"

namespace towline::host {

// Through /proc, so that it is this very program even if the file has been replaced.
Result<pid_t> spawn_self(std::vector<std::string> args, Stdio stdio) {
  return spawn("/proc/self/exe", std::move(args), stdio, Session::own);
}

}  // namespace towline::host
