#include "host/process/detached.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

// Whoever started us may have left descriptors open across exec.
void close_inherited(posix_spawn_file_actions_t& actions) {
  for (const std::string& name : io::names_in("/proc/self/fd")) {
    const int fd = static_cast<int>(parse_uint(name).value_or(0));
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) {
      ::posix_spawn_file_actions_addclose(&actions, fd);
    }
  }
}

}  // namespace

Result<pid_t> spawn_self(std::vector<std::string> args, Stdio stdio) {
  const io::Fd null = TRY(io::open_file("/dev/null", O_RDWR));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, stdio.in >= 0 ? stdio.in : null.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, null.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, stdio.err >= 0 ? stdio.err : null.get(),
                                     STDERR_FILENO);
  close_inherited(actions);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  // Through /proc, so that it is this very program even if the file has been replaced.
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, c_strings(args).data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return fail("cannot start {}: {}", args.front(), io::error_text(error));
  return pid;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace towline::host
