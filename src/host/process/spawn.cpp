#include "host/process/spawn.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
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

Result<pid_t> spawn(const std::string& program, std::vector<std::string> args, Stdio stdio,
                    Session session) {
  const io::Fd null = TRY(io::open_file("/dev/null", O_RDWR));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int target = 0; const int fd : {stdio.in, stdio.out, stdio.err}) {
    ::posix_spawn_file_actions_adddup2(&actions, fd >= 0 ? fd : null.get(), target++);
  }
  close_inherited(actions);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr short kResets = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  ::posix_spawnattr_setflags(&attributes,
                             session == Session::own ? kResets | POSIX_SPAWN_SETSID : kResets);

  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, program.c_str(), &actions, &attributes, c_strings(args).data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return fail("cannot start {}: {}", args.front(), io::error_text(error));
  return pid;
}

std::string describe_status(int status) {
  return WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                             : fmt::format("exit code {}", WEXITSTATUS(status));
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace towline::host
