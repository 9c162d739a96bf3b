#include "host/slurm/scontrol.hpp"

#include "host/process/tool.hpp"

namespace towline::host {

Result<std::string> run_scontrol(const std::string& program, const core::Scontrol& command) {
  Tool tool{.args = command.args, .timeout = 1min, .input = command.input};
  tool.args.insert(tool.args.begin(), program);
  ToolRun ran = TRY(run(tool));
  // With commands on stdin, it goes on after one that fails, and may exit with 0.
  if (ran.has_succeeded() && (command.input.empty() || ran.err.empty())) return std::move(ran.out);
  return fail("{}", ran.account);
}

Result<core::SlurmNodes> read_nodes(const std::string& scontrol,
                                    const std::optional<std::string>& only) {
  const auto binding = TRY(core::binding_of(TRY(run_scontrol(scontrol, {{"--version"}}))));
  core::Scontrol show{{"--all", "show", "nodes"}};
  if (only) show.args.push_back(*only);
  return core::parse_nodes(TRY(run_scontrol(scontrol, show)), binding);
}

}  // namespace towline::host
