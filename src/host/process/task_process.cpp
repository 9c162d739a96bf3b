#include "host/process/task_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <vector>

#include "core/model/messages.hpp"
#include "core/worker/environment.hpp"
#include "core/worker/launch.hpp"
#include "host/process/mishap.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

using Step = Mishap::Step;

// Everything is made beforehand. The child may be killed at any point, so it must take no lock and
// allocate nothing.
struct Recipe {
  std::vector<char*> argv;
  std::span<char* const> envp;
  char* cwd = nullptr;
  std::array<char*, 2> paths{};  // For stdout and stderr, where they go to files.
  std::array<std::string, 2> asides;
  int input = -1;
  std::array<int, 2> pipes{-1, -1};
  int cgroup_door = -1;
  std::string stdin_path;
  std::optional<mode_t> umask;
  Mishap mishap;
};

[[noreturn]] void give_up(Recipe& recipe, Mishap::Step step, const char* path) {
  recipe.mishap = {step, path, errno};
  ::_exit(127);
}

void make_parents(char* path) {
  for (char* slash = std::strchr(path + 1, '/'); slash != nullptr;
       slash = std::strchr(slash + 1, '/')) {
    *slash = '\0';
    ::mkdir(path, 0777);
    *slash = '/';
  }
}

int open_output(char* path) {
  // Appending lets tasks share a file, and both channels of one task too.
  constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY;
  const int fd = ::open(path, kFlags, 0666);
  if (fd >= 0 || errno != ENOENT) return fd;
  make_parents(path);
  return ::open(path, kFlags, 0666);
}

// It inherits /dev/null for all three standard descriptors.
[[noreturn]] void become_task(Recipe& recipe) {
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t no_signals;
  ::sigemptyset(&no_signals);
  ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
  if (recipe.cgroup_door >= 0) std::ignore = ::write(recipe.cgroup_door, "0", 1);
  if (recipe.umask) ::umask(*recipe.umask);

  if (::chdir(recipe.cwd) != 0) {
    make_parents(recipe.cwd);
    const bool is_there = ::mkdir(recipe.cwd, 0777) == 0 || errno == EEXIST;
    if (!is_there || ::chdir(recipe.cwd) != 0) give_up(recipe, Step::work_in, recipe.cwd);
  }
  if (recipe.input >= 0) {
    ::dup2(recipe.input, STDIN_FILENO);
  } else if (!recipe.stdin_path.empty()) {
    const int fd = ::open(recipe.stdin_path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) give_up(recipe, Step::read_from, recipe.stdin_path.c_str());
    ::dup2(fd, STDIN_FILENO);
  }
  for (std::size_t channel = 0; channel < recipe.paths.size(); ++channel) {
    if (recipe.asides[channel].empty()) continue;
    io::set_aside(recipe.paths[channel], recipe.asides[channel].c_str());
  }
  for (std::size_t channel = 0; channel < recipe.paths.size(); ++channel) {
    char* path = recipe.paths[channel];
    const int fd = path != nullptr ? open_output(path) : recipe.pipes[channel];
    if (fd < 0 && path != nullptr) give_up(recipe, Step::write_to, path);
    if (fd >= 0) ::dup2(fd, STDOUT_FILENO + static_cast<int>(channel));
  }
  // So that the program is sought in the task's PATH, not in ours.
  environ = const_cast<char**>(recipe.envp.data());
  ::execvp(recipe.argv.front(), recipe.argv.data());
  give_up(recipe, Step::run, recipe.argv.front());
}

// Not fork, which copies page tables for every task, and not posix_spawn, which can neither make
// directories nor say which step failed.
pid_t start(Recipe& recipe) {
  char** const own_environment = environ;
  // NOLINTBEGIN(bugprone-unsafe-functions, clang-analyzer-*)
  const pid_t pid = ::vfork();
  if (pid == 0) become_task(recipe);
  // NOLINTEND(bugprone-unsafe-functions, clang-analyzer-*)
  environ = own_environment;
  if (pid < 0) recipe.mishap = {Step::fork, recipe.argv.front(), errno};
  return pid;
}

}  // namespace

std::vector<char*> environment_of(pb::Launch& launch) {
  static const std::vector<core::Variable> workers = core::heritable(environ);
  return core::merge_environment(workers, launch);
}

pb::Outcome run_task_process(pb::Launch& launch, std::span<char* const> environment,
                             std::span<const io::Fd> fds, int cgroup_door) {
  const auto started = start_task_process(launch, environment, fds, cgroup_door);
  return started ? await_task_process(*started) : started.error();
}

std::expected<pid_t, pb::Outcome> start_task_process(pb::Launch& launch,
                                                     std::span<char* const> environment,
                                                     std::span<const io::Fd> fds, int cgroup_door,
                                                     int input) {
  Recipe recipe{.cgroup_door = cgroup_door};
  recipe.input = input;
  recipe.argv.reserve(launch.args().size() + 1);
  for (std::string& arg : *launch.mutable_args()) recipe.argv.push_back(arg.data());
  recipe.argv.push_back(nullptr);
  recipe.envp = environment;
  if (launch.has_umask()) recipe.umask = launch.umask();
  recipe.cwd = launch.mutable_cwd()->data();
  const std::array sinks{launch.mutable_out(), launch.mutable_err()};
  for (std::size_t channel = 0; channel < sinks.size(); ++channel) {
    if (sinks[channel]->kind() == pb::Sink::FILE) {
      recipe.paths[channel] = sinks[channel]->mutable_path()->data();
      if (!launch.aside().empty()) recipe.asides[channel] = sinks[channel]->path() + launch.aside();
    }
    if (core::is_piped(*sinks[channel])) {
      // The kernel drops those that we have no room for.
      if (fds.empty()) return std::unexpected(no_room(EMFILE));
      recipe.pipes[channel] = fds.front().get();
      fds = fds.subspan(1);
    }
  }
  if (launch.has_stdin()) {
    if (fds.empty()) return std::unexpected(no_room(EMFILE));
    // Other tasks have the same file. Opening it anew gives this one a position of its own.
    recipe.stdin_path = fmt::format("/proc/self/fd/{}", fds.front().get());
  }

  const pid_t pid = start(recipe);
  if (recipe.mishap.step == Step::none) return pid;
  if (pid > 0) await_task_process(pid);
  return std::unexpected(explain(recipe.mishap, launch.cwd(), recipe.envp));
}

pb::Outcome await_task_process(pid_t pid) {
  int status = 0;
  long peak_kib = 0;
  for (pid_t reaped = 0; reaped != pid;) {
    rusage usage{};
    reaped = ::wait4(-1, &status, __WALL, &usage);  // Orphans too.
    peak_kib = std::max(peak_kib, usage.ru_maxrss);
  }
  pb::Outcome outcome = outcome_of_status(status);
  outcome.mutable_usage()->set_peak_kib(
      static_cast<std::uint32_t>(std::min<long>(peak_kib, UINT32_MAX)));
  return outcome;
}

}  // namespace towline::host
