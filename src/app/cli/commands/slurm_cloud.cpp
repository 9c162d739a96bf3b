// towline slurm-cloud ...
#include "app/cli/command.hpp"
#include "app/cli/input/cloud_file.hpp"
#include "app/cli/input/values.hpp"
#include "app/slurm/manage.hpp"
#include "app/slurm/node.hpp"
#include "base/limits.hpp"
#include "core/slurm/vigil.hpp"
#include "host/slurm/cloud_dir.hpp"
#include "host/slurm/scontrol.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using CloudSettings = core::SlurmCloudSettings;

class CloudCommand : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--config", "FILE", path_, parse_path,
                  "The settings [towline.toml beside SLURM_CONF, or in /etc/slurm]");
  }

  Result<> run(Context& context) final {
    if (path_.empty()) {
      const auto conf = io::environment_variable("SLURM_CONF").value_or("/etc/slurm/slurm.conf");
      path_ = conf.substr(0, conf.rfind('/') + 1) + "towline.toml";
    }
    const auto text = io::read_file(path_, limits::kMiB);
    if (!text) return fail("{}; name the settings file with --config", text.error().message);
    return run_with(context, TRY(parse_cloud_file(*text, path_)));
  }

 protected:
  virtual Result<> run_with(Context& context, const CloudSettings& settings) = 0;

  static Result<> check_heartbeat(const CloudSettings& settings) {
    const auto heartbeat = host::CloudDir{settings.state_dir}.read_heartbeat();
    if (core::is_fresh(heartbeat, io::now().wall, settings.heartbeat_timeout)) return {};
    return fail("the manager {}; start `towline slurm-cloud manage`, or read its log",
                heartbeat ? "has made no pass since " + io::format_local(*heartbeat, "%F %T")
                          : "has left no heartbeat in " + settings.state_dir);
  }

 private:
  std::string path_;
};

class NodesCommand : public CloudCommand {
 public:
  void declare(Syntax& syntax) override {
    CloudCommand::declare(syntax);
    syntax.argument("NODES", nodes_, core::expand_hostlist, "As Slurm gives them: c[1-4],gpu1");
  }

 protected:
  // Others may be for another program that the same wrapper runs.
  [[nodiscard]] Result<core::NodeRequest> request_for(core::NodeRequest::Verb verb,
                                                      const CloudSettings& settings) const {
    std::set<std::string_view> ours;
    for (const auto& [name, group] : settings.groups) {
      ours.insert(group.nodes.begin(), group.nodes.end());
    }
    core::NodeRequest request{verb, io::now().wall, nodes_};
    std::erase_if(request.nodes, [&](const std::string& node) { return !ours.contains(node); });
    if (request.nodes.empty()) return fail("none of these nodes is in a group of the settings");
    return request;
  }

 private:
  std::vector<std::string> nodes_;
};

class ResumeNodes : public NodesCommand {
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    core::NodeRequest request = TRY(request_for(core::NodeRequest::Verb::resume, settings));
    if (const auto file = io::environment_variable("SLURM_RESUME_FILE")) {
      const auto jobs =
          host::parse_resume_file(io::read_file(*file, 64 * limits::kMiB).value_or(""));
      if (!jobs) io::log(Level::warn, "SLURM_RESUME_FILE is ignored: {}", jobs.error().message);
      if (jobs) request.jobs = *jobs;
    }
    const Result<> alive = check_heartbeat(settings);
    Result<> sent = alive ? host::CloudDir{settings.state_dir}.send(request) : alive;
    if (alive) return sent;  // If not sent, the manager still finds the nodes at its next pass.

    // Slurm takes no notice of our failure, and would wait out its ResumeTimeout.
    core::NodeUpdates updates;
    for (const std::string& node : request.nodes) {
      updates.set_state(node, "down", "`slurm-cloud manage` is not running");
    }
    for (const core::Scontrol& command : updates.commands(core::Binding::through_extra)) {
      const auto ran = host::run_scontrol(settings.scontrol, command);
      if (!ran) io::log(Level::error, "{}", ran.error().message);
    }
    return sent;
  }
};

class SuspendNodes : public NodesCommand {
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    const auto request = TRY(request_for(core::NodeRequest::Verb::suspend, settings));
    const Result<> sent = host::CloudDir{settings.state_dir}.send(request);
    TRY(check_heartbeat(settings));
    return sent;
  }
};

class RetryGroups : public CloudCommand {
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    TRY(check_heartbeat(settings));
    TRY(host::CloudDir{settings.state_dir}.send({core::NodeRequest::Verb::retry, io::now().wall}));
    io::log(Level::info, "The manager will lift every hold");
    return {};
  }
};

class ManageNodes : public CloudCommand {
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    return manage_cloud_nodes(settings);
  }
};

class CheckGroups : public CloudCommand {
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    TRY(check_node_groups(settings));
    io::log(Level::info, "EC2 would launch instances for every group; none was launched");
    return {};
  }
};

class ShowGroups : public CloudCommand {
  Result<> run_with(Context& context, const CloudSettings& settings) override {
    const Result<> alive = check_heartbeat(settings);
    const auto status = host::CloudDir{settings.state_dir}.read_status();
    if (!status) return std::unexpected(alive ? status.error() : alive.error());
    context.view.node_groups(*status);
    if (alive) return {};
    io::log(Level::error, "This is out of date: {}", alive.error().message);
    context.exit_status = 1;
    return {};
  }
};

class ServeAsNode : public CloudCommand {
 public:
  void declare(Syntax& syntax) override {
    CloudCommand::declare(syntax);
    syntax.trailing = &command_;
    syntax.program_name = "COMMAND";
  }

 private:
  Result<> run_with(Context& /*context*/, const CloudSettings& settings) override {
    if (command_.empty()) command_ = {"slurmd", "-b", "-N"};
    return serve_as_cloud_node(settings, command_);
  }

  std::vector<std::string> command_;
};

}  // namespace

void add_slurm_cloud_commands(Commands& commands) {
  commands.push_back({"slurm-cloud", "Give Slurm's cloud nodes their EC2 instances"});
  add<ManageNodes>(commands, "slurm-cloud manage", "Keep instances in step with the nodes",
                   "slurm-cloud manage --config /etc/slurm/towline.toml");
  add<ResumeNodes>(commands, "slurm-cloud resume", "Be Slurm's ResumeProgram",
                   "slurm-cloud resume c1,c2");
  add<SuspendNodes>(commands, "slurm-cloud suspend", "Be Slurm's SuspendProgram",
                    "slurm-cloud suspend c1,c2");
  add<ShowGroups>(commands, "slurm-cloud status", "Show each group's instances and troubles",
                  "slurm-cloud status");
  add<CheckGroups>(commands, "slurm-cloud check", "Check the settings with EC2 and Slurm",
                   "slurm-cloud check");
  add<RetryGroups>(commands, "slurm-cloud retry", "End protected mode and other holds at once",
                   "slurm-cloud retry");
  add<ServeAsNode>(commands, "slurm-cloud node",
                   "On an instance: start its slurmd, and return when it should shut down",
                   "slurm-cloud node -- slurmd -b -N");
}

}  // namespace towline::app
