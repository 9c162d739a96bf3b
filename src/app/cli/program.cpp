#include "app/cli/program.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "host/process/detached.hpp"

namespace towline::app {

Result<> run_program(std::vector<std::string> args, std::vector<std::string> variables) {
  const std::vector<std::string> given = variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view own{*variable};
    const auto replaces_it = [&](const std::string& other) {
      return other.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(given, replaces_it)) variables.emplace_back(own);
  }

  // Our threads block every signal, and the program would inherit that.
  sigset_t none;
  ::sigemptyset(&none);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, args.front().c_str(), nullptr, &attributes,
                                   host::c_strings(args).data(), host::c_strings(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return fail("cannot run {}: {}", args.front(), io::error_text(error));

  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));
  if (WIFSIGNALED(status)) return fail("{} died of signal {}", args.front(), WTERMSIG(status));
  return status == 0 ? Result<>{} : fail("{} exited with {}", args.front(), WEXITSTATUS(status));
}

}  // namespace towline::app
