#include "host/process/command.hpp"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/text.hpp"
#include "core/worker/launch.hpp"
#include "host/process/spawn.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& path, int status) {
  const std::string why = io::error_text();
  const std::string line =
      fmt::format("towline: on {}: cannot {} {}: {}\n", io::hostname(), verb, printable(path), why);
  std::ignore = io::write_all(STDERR_FILENO, line);
  ::_exit(status);
}

// Like a task's, it is made if it is missing, as it may be on a node that shares no file system.
void enter(const std::string& directory) {
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  if (::chdir(directory.c_str()) != 0) fail_to("work in", directory, core::kCannotStart);
}

}  // namespace

void become(const core::Command& command) {
  std::vector<std::string> args{command.args().begin(), command.args().end()};
  std::vector<std::string> variables{command.env().begin(), command.env().end()};
  std::vector<char*> envp = c_strings(variables);
  environ = envp.data();  // So that the program is sought in the command's PATH.
  ::execvp(args.front().c_str(), c_strings(args).data());
  fail_to("run", args.front(), errno == ENOENT ? core::kNotFound : core::kCannotStart);
}

Result<StartedCommand> start_command(const core::Command& command) {
  if (command.args().empty()) return fail("the command is empty");
  io::FdPair in = TRY(io::make_pipe());
  std::swap(in.ours, in.theirs);
  io::FdPair out = TRY(io::make_pipe());
  io::FdPair err = TRY(io::make_pipe());
  const pid_t pid = ::fork();
  if (pid < 0) return io::fail_with_errno("cannot start a process");
  if (pid == 0) {
    ::setsid();
    std::signal(SIGPIPE, SIG_DFL);
    sigset_t no_signals;
    ::sigemptyset(&no_signals);
    ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    for (int target = 0; const io::FdPair* pipe : {&in, &out, &err}) {
      ::dup2(pipe->theirs.get(), target++);
    }
    ::umask(command.umask());
    enter(command.cwd());
    become(command);
  }
  for (const io::FdPair* pipe : {&in, &out, &err}) io::set_nonblocking(pipe->ours);
  return StartedCommand{pid, std::move(in.ours), std::move(out.ours), std::move(err.ours)};
}

std::optional<int> peek_status(pid_t pid) {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

}  // namespace towline::host
