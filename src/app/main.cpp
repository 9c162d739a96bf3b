#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "app/cli/cli.hpp"
#include "app/exec/agent.hpp"
#include "app/exec/caller.hpp"
#include "app/worker/will.hpp"
#include "base/text.hpp"
#include "core/exec/nodes.hpp"
#include "host/process/keeper.hpp"
#include "io/system.hpp"
#include "link/net/tls.hpp"

int main(int argc, char** argv) {
  using namespace towline;

  // Otherwise a journal or a socket could be given the number of stdout, and be printed into.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  io::program_path();
  link::load_only_what_tls_needs();
  // A process that we started through /proc/self/exe would go by "exe".
  const std::string_view path = argc > 0 ? argv[0] : "towline";
  const std::string_view name = split(path, '/').back();
  ::prctl(PR_SET_NAME, std::string{name}.c_str());

  int status = 0;
  if (argc == 1 && argv[0] == host::kKeeperName) {
    host::run_keeper(app::execute_will);
  } else if (path.ends_with(core::kAgentProgram)) {
    status = app::run_agent(std::string{path.substr(0, path.size() - core::kAgentProgram.size())});
  } else if (name == split(core::kRshProgram, '/').back()) {
    status =
        app::run_on_node(core::parse_rsh_call(std::vector<std::string>{argv + 1, argv + argc}));
  } else {
    status = app::run_command_line({argv, argv + argc});
  }
  // Threads that are stuck in a lookup or on a disk must not meet destructors.
  std::quick_exit(status);
}
