#include "host/process/detached.hpp"

namespace towline::host {

namespace {

// Through /proc, so that it is this very program even if the file has been replaced.
std::string& own_program() {
  static std::string path = "/proc/self/exe";
  return path;
}

}  // namespace

void use_program(std::string path) { own_program() = std::move(path); }

Result<pid_t> spawn_self(std::vector<std::string> args, Stdio stdio) {
  if (!own_program().starts_with("/proc/")) args.front() = own_program();
  return spawn(own_program(), std::move(args), stdio, Session::own);
}

}  // namespace towline::host
