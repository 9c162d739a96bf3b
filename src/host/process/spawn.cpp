#include "host/process/spawn.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kMostOutputBytes = 16 * limits::kMiB;

// Whoever started us may have left descriptors open across exec.
void close_inherited(posix_spawn_file_actions_t& actions) {
  for (const std::string& name : io::names_in("/proc/self/fd")) {
    const int fd = static_cast<int>(parse_uint(name).value_or(0));
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) {
      ::posix_spawn_file_actions_addclose(&actions, fd);
    }
  }
}

std::string read_until(const io::Fd& pipe, Instant deadline) {
  std::string output;
  std::array<char, 16384> buffer;
  pollfd readable{pipe.get(), POLLIN, 0};
  while (output.size() < kMostOutputBytes && io::instant() < deadline) {
    if (::poll(&readable, 1, io::milliseconds_until(deadline)) != 1) continue;
    const ssize_t size = ::read(pipe.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    output.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return output;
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

Result<std::string> output_of(const std::vector<std::string>& command, Duration timeout) {
  const Instant deadline = io::instant() + timeout;
  io::FdPair pipe = TRY(io::make_pipe());
  const pid_t pid = TRY(spawn(command.front(), command, {.out = pipe.theirs.get()}, Session::ours));
  pipe.theirs = {};
  std::string output = read_until(pipe.ours, deadline);
  pipe.ours = {};
  int status = 0;
  for (; ::waitpid(pid, &status, WNOHANG) == 0; std::this_thread::sleep_for(2ms)) {
    if (io::instant() < deadline) continue;
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    return fail("{} did not answer within {} s", command.front(), timeout / 1s);
  }
  if (status != 0) return fail("{} ended with {}", command.front(), describe_status(status));
  return output;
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
