#include "app/exec/agent.hpp"

#include <unistd.h>

#include <csignal>
#include <map>

#include "app/exec/session.hpp"
#include "app/exec/station.hpp"
#include "base/containers.hpp"
#include "core/worker/guest.hpp"
#include "host/process/task_dir.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

class Agent {
 public:
  Agent(std::string task_dir, pb::NodeFile file)
      : task_dir_(std::move(task_dir)), file_(std::move(file)) {}

  // The commands get the same signal as we do, and their last words should still reach the callers.
  Result<> run() {
    std::signal(SIGPIPE, SIG_IGN);
    loop_.on_signals({SIGINT, SIGTERM, SIGHUP, SIGCHLD},
                     [this](int signal) { is_stopping_ = is_stopping_ || signal != SIGCHLD; });
    station_ = TRY(open_station(loop_, file_.config()));
    tell_worker(station_.contact + "\n");
    while (true) {
      const Deadline deadline = step(io::instant());
      if (is_stopping_ && sessions_.empty()) return {};
      station_.transport->wait(deadline);
    }
  }

 private:
  static void tell_worker(std::string_view text) {
    std::ignore = io::write_all(STDOUT_FILENO, text);
  }

  Deadline step(Instant now) {
    using enum link::Event::Kind;
    const bool was_idle = sessions_.empty();
    link::Endpoint& endpoint = station_.transport->endpoint();
    while (const auto event = endpoint.next_event()) {
      if (event->kind == opened) sessions_.try_emplace(event->link, loop_, endpoint, event->link);
      Session* session = find_in(sessions_, event->link);
      if (session != nullptr && (event->kind == closed || event->kind == lost)) {
        session->on_link_ended(now);
      }
    }
    Deadline deadline;
    for (auto& [link, session] : sessions_) {
      session.step(now, std::bind_front(&Agent::start, this));
      deadline = earliest({deadline, session.next_deadline()});
    }
    std::erase_if(sessions_, [](const auto& entry) { return entry.second.is_over(); });
    if (was_idle != sessions_.empty()) {
      tell_worker({was_idle ? &core::kAgentIsBusy : &core::kAgentIsIdle, 1});
    }
    return deadline;
  }

  Result<host::StartedCommand> start(core::Command command) {
    if (file_.nodes().empty()) TRY(learn(command.nodes()));
    return host::start_command(core::localize(std::move(command), file_, task_dir_, environ));
  }

  // So that commands can call other nodes in turn, as Open MPI's daemons do.
  Result<> learn(const core::Nodes& nodes) {
    pb::NodeFile file = file_;
    *file.mutable_nodes() = nodes;
    std::vector<std::string> hostnames;
    for (const pb::Node& node : nodes) hostnames.push_back(node.hostname());
    pb::Launch files;
    files.set_task_dir(task_dir_);
    core::add_host_files(files, hostnames);
    core::add_node_files(files, file);
    TRY(host::make_task_dir(files));
    file_ = std::move(file);
    return {};
  }

  std::string task_dir_;
  pb::NodeFile file_;
  io::EventLoop loop_;
  Station station_;
  std::map<link::LinkId, Session> sessions_;
  bool is_stopping_ = false;
};

Result<> serve(const std::string& task_dir) {
  return Agent{task_dir, TRY(read_node_file(task_dir))}.run();
}

}  // namespace

int run_agent(const std::string& task_dir) {
  const Result<> served = serve(task_dir);
  if (!served) std::ignore = io::write_all(STDERR_FILENO, served.error().message);
  return served ? 0 : 1;
}

}  // namespace towline::app
