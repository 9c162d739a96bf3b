// towline worker deploy-ssh
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "app/cli/command.hpp"
#include "app/cli/input/host_file.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/input/worker_flags.hpp"
#include "app/cli/parser.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/process/spawn.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using Words = std::vector<std::string>;

constexpr Duration kGrace = 1s;

// With a terminal, the worker gets SIGHUP when the connection ends. ssh joins its words with
// spaces, for a shell at the far end to split again.
Words ssh_command(const SshHost& host, const Words& flags) {
  Words command{"ssh", host.name, "-t", "-t"};
  if (host.port) command.insert(command.end(), {"-p", std::to_string(*host.port)});
  command.insert(command.end(), {"--", quoted_for_shell(io::program_path()), "worker", "start"});
  std::ranges::transform(flags, std::back_inserter(command), quoted_for_shell);
  return command;
}

std::expected<std::size_t, ParseExit> check_as_worker_start(const std::string& program,
                                                            Words flags) {
  WorkerFlags worker;
  std::vector<CommandSyntax> commands{{"worker"}, {"worker start"}};
  worker.declare(commands.back().syntax);
  std::string server_dir;
  bool debug = false;
  Syntax global;
  global.option("--server-dir", "PATH", server_dir, parse_path, "");
  global.flag("--debug", debug, "");
  flags.insert(flags.begin(), {program, "worker", "start"});
  return parse_command_line(std::move(flags), global, commands);
}

class Connections {
 public:
  explicit Connections(io::EventLoop& loop) : loop_(loop) {
    loop.on_signals({SIGINT, SIGTERM, SIGHUP, SIGCHLD}, [this](int signal) {
      if (signal != SIGCHLD) end_all();
      reap();
    });
  }

  Result<> open(const SshHost& host, const Words& flags, host::Stdio stdio) {
    const pid_t pid = TRY(host::spawn("ssh", ssh_command(host, flags), stdio, host::Session::ours));
    hosts_[pid] = host.name;
    return {};
  }

  void end_all() {
    if (!std::exchange(is_ending_, true)) kill_at_ = io::instant() + kGrace;
    signal_all(SIGTERM);
  }

  // Gives how many failed.
  std::size_t wait() {
    while (!hosts_.empty()) {
      loop_.wait(kill_at_);
      if (!is_due(kill_at_, io::instant())) continue;
      signal_all(SIGKILL);
      kill_at_.reset();
    }
    return failures_;
  }

 private:
  void signal_all(int signal) const {
    for (const auto& [pid, name] : hosts_) ::kill(pid, signal);
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = hosts_.extract(pid);
      if (!ended || status == 0 || is_ending_) continue;
      ++failures_;
      io::log(Level::error, "ssh to {} ended with {}", ended.mapped(),
              host::describe_status(status));
    }
  }

  io::EventLoop& loop_;
  std::map<pid_t, std::string> hosts_;
  std::size_t failures_ = 0;
  bool is_ending_ = false;
  Deadline kill_at_;
};

class DeploySsh : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.flag("--show-output", shows_output_, "Show what ssh and the workers print");
    syntax.program = &words_;
    syntax.program_name = "HOSTFILE";
  }

  Result<> run(Context& context) override {
    Words flags{words_.begin() + 1, words_.end()};
    if (!flags.empty() && flags.front() == "--") flags.erase(flags.begin());
    shows_output_ |= std::erase(flags, "--show-output") > 0;
    if (const auto checked = check_as_worker_start(context.args.front(), flags); !checked) {
      context.view.stand_aside();
      context.exit_status = exit_with(checked.error());
      return {};
    }
    const std::string& path = words_.front();
    return deploy(context, TRY(parse_host_file(TRY(io::read_input(path, 16 * limits::kMiB)), path)),
                  flags);
  }

 private:
  Result<> deploy(Context& context, const std::vector<SshHost>& hosts, const Words& flags) const {
    Connections connections{context.loop};
    const auto stdio =
        shows_output_ ? host::Stdio{.out = STDOUT_FILENO, .err = STDERR_FILENO} : host::Stdio{};
    for (const SshHost& host : hosts) {
      const Result<> opened = connections.open(host, flags, stdio);
      if (opened) continue;
      connections.end_all();
      connections.wait();
      return opened;
    }
    io::log(Level::info, "Starting {}; Ctrl-C stops them", counted(hosts.size(), "worker"));
    const std::size_t failures = connections.wait();
    if (failures == 0) return {};
    return fail("{} of {} failed{}", failures, counted(hosts.size(), "worker"),
                shows_output_ ? "" : "; --show-output shows why");
  }

  bool shows_output_ = false;
  Words words_;
};

}  // namespace

void add_deploy_ssh_command(Commands& commands) {
  add<DeploySsh>(commands, "worker deploy-ssh",
                 "Run `worker start ARGS` on each host of a file, through ssh",
                 "worker deploy-ssh hosts.txt --idle-timeout 5m");
}

}  // namespace towline::app
