#include "host/process/tool.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/process/spawn.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kMostOutputBytes = 64 * limits::kMiB;
constexpr std::size_t kMostQuotedBytes = 1000;
constexpr int kExitCheckMs = 5;

struct Birth {
  std::vector<char*> args;
  std::vector<char*> variables;
  const char* directory = nullptr;
  std::array<int, 3> stdio{};
  volatile int error = 0;
};

// It shares our memory, so it may only make system calls.
[[noreturn]] void become_tool(Birth& birth) {
  ::setpgid(0, 0);
  // An sbatch that outlived a crash could submit after the next server has stopped looking.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int target = 0; const int fd : birth.stdio) ::dup2(fd, target++);
  std::ignore = ::chdir(birth.directory);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execvpe(birth.args.front(), birth.args.data(), birth.variables.data());
  birth.error = errno;
  ::_exit(127);
}

// A file, since a pipe would have to be fed.
Result<io::Fd> open_input(const std::string& input) {
  if (input.empty()) return io::open_file("/dev/null", O_RDONLY);
  io::Fd file{::memfd_create("input", MFD_CLOEXEC)};
  if (!file || !io::write_all(file.get(), input) || ::lseek(file.get(), 0, SEEK_SET) != 0) {
    return io::fail_with_errno("cannot hold a program's input");
  }
  return file;
}

Result<pid_t> start(const Tool& tool, const io::Fd& out, const io::Fd& err) {
  const io::Fd in = TRY(open_input(tool.input));
  std::vector<std::string> args = tool.args;
  Birth birth{c_strings(args), {}, tool.directory.c_str(), {in.get(), out.get(), err.get()}};
  std::string added = tool.variable;
  const std::string added_name = added.substr(0, added.find('=') + 1);
  if (!added.empty()) birth.variables.push_back(added.data());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const auto begins_with = [&](const std::string& prefix) {
      return !prefix.empty() && std::string_view{*variable}.starts_with(prefix);
    };
    if (!begins_with(tool.hidden_prefix) && !begins_with(added_name)) {
      birth.variables.push_back(*variable);
    }
  }
  birth.variables.push_back(nullptr);

  // NOLINTBEGIN(bugprone-unsafe-functions, clang-analyzer-*): posix_spawn has no PDEATHSIG.
  const pid_t pid = ::vfork();
  if (pid == 0) become_tool(birth);
  // NOLINTEND(bugprone-unsafe-functions, clang-analyzer-*)
  const int error = pid < 0 ? errno : birth.error;
  if (error == 0) return pid;
  if (pid > 0) ::waitpid(pid, nullptr, 0);
  return fail("cannot start {}: {}", args.front(),
              error == ENOENT ? "it is not in PATH" : io::error_text(error));
}

// Gives whether there was anything to read. A pipe that has ended is taken out.
bool read_some(std::array<pollfd, 2>& pipes, int timeout_ms, ToolRun& into) {
  if (::poll(pipes.data(), pipes.size(), timeout_ms) <= 0) return false;
  std::array<char, 16384> buffer;
  for (pollfd& pipe : pipes) {
    if (pipe.revents == 0) continue;
    std::string& text = &pipe == pipes.data() ? into.out : into.err;
    const ssize_t size = ::read(pipe.fd, buffer.data(), buffer.size());
    if (size > 0) text.append(buffer.data(), static_cast<std::size_t>(size));
    if (size <= 0) pipe.fd = -1;
  }
  return true;
}

std::string account_of(const Tool& tool, const ToolRun& ran) {
  std::string account = tool.args.front();
  if (ran.status) {
    account += " ended with " + describe_status(*ran.status);
  } else if (ran.out.size() + ran.err.size() > kMostOutputBytes) {
    account += " wrote too much";
  } else {
    account += " did not answer within " + format_duration(tool.timeout);
  }
  for (const std::string_view said : {trim(ran.err), trim(ran.out)}) {
    if (!said.empty()) account += fmt::format(": {}", head(said, kMostQuotedBytes));
  }
  return account;
}

}  // namespace

// It is over when it exits, even if something that it started keeps its pipes open.
Result<ToolRun> run(const Tool& tool) {
  const Instant deadline = io::instant() + tool.timeout;
  io::FdPair out = TRY(io::make_pipe());
  io::FdPair err = TRY(io::make_pipe());
  const pid_t pid = TRY(start(tool, out.theirs, err.theirs));
  out.theirs = {};
  err.theirs = {};

  ToolRun ran;
  std::array pipes{pollfd{out.ours.get(), POLLIN, 0}, pollfd{err.ours.get(), POLLIN, 0}};
  bool has_exited = false;
  int status = 0;
  while (io::instant() < deadline && ran.out.size() + ran.err.size() <= kMostOutputBytes) {
    has_exited = has_exited || ::waitpid(pid, &status, WNOHANG) != 0;
    if (read_some(pipes, has_exited ? 0 : kExitCheckMs, ran) || !has_exited) continue;
    ran.status = status;
    break;
  }
  if (!has_exited) {
    ::kill(-pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }
  ran.account = account_of(tool, ran);
  return ran;
}

Result<std::string> output_of(const Tool& tool) {
  ToolRun ran = TRY(run(tool));
  if (!ran.has_succeeded()) return fail("{}", ran.account);
  return std::move(ran.out);
}

}  // namespace towline::host
