// bench_spawn PROGRAM TIMES SLOTS [ARGUMENT]
//
// The least that starting a program can cost: each slot only clones, executes and waits.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

bool run_once(char* program, char* argument) {
  const std::array<char*, 3> args{program, argument, nullptr};
  const pid_t child = ::vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) {
    ::execve(program, args.data(), environ);  // NOLINT(clang-analyzer-unix.Vfork)
    ::_exit(127);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::span args{argv, argv + argc};
  if (args.size() != 4 && args.size() != 5) {
    std::fputs("Usage: bench_spawn PROGRAM TIMES SLOTS [ARGUMENT]\n", stderr);
    return 2;
  }
  std::atomic<int> left = std::stoi(args[2]);
  std::atomic<bool> has_failed = false;
  std::vector<std::jthread> slots(std::stoul(args[3]));
  for (std::jthread& slot : slots) {
    slot = std::jthread{[&] {
      while (left-- > 0) {
        if (!run_once(args[1], args.size() == 5 ? args[4] : nullptr)) has_failed = true;
      }
    }};
  }
  slots.clear();
  return has_failed ? 1 : 0;
}
