#include "core/exec/mpirun.hpp"

#include <algorithm>
#include <array>

#include "core/exec/nodes.hpp"

namespace towline::core {
namespace {

struct Default {
  std::string_view name;
  std::string_view value;  // One that begins with a slash is below the task's directory.
  std::array<std::string_view, 3> rivals;  // Other names that settle the same.
};

// Left alone, both would find the manager, take all its nodes and start ranks outside the task.
constexpr std::array<Default, 9> kDefaults{{
    {"OMPI_MCA_ras", "^slurm,tm,lsf,gridengine"},
    {"OMPI_MCA_plm", "rsh"},
    {"OMPI_MCA_plm_rsh_agent", kRshProgram, {"OMPI_MCA_orte_rsh_agent"}},
    {"OMPI_MCA_orte_default_hostfile", kOpenMpiHostFile},
    {"HYDRA_RMK", "user"},
    {"HYDRA_ENV", "none"},  // Or it would lay the first node's variables over each node's own.
    {"HYDRA_HOST_FILE", kHydraHostFile},
    {"HYDRA_LAUNCHER", "rsh", {"HYDRA_BOOTSTRAP"}},
    {"HYDRA_LAUNCHER_EXEC",
     kRshProgram,
     {"HYDRA_BOOTSTRAP_EXEC", "HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER"}},
}};

std::string_view key_of(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

}  // namespace

std::string mpirun_defaults(const std::string& task_dir) {
  std::string block;
  for (const Default& each : kDefaults) {
    block.append(each.name).append(1, '=').append(each.value.starts_with('/') ? task_dir : "");
    block.append(each.value).append(1, '\0');
  }
  return block;
}

bool is_overruled(std::string_view default_variable, const std::vector<char*>& environment) {
  const auto* ours = std::ranges::find(kDefaults, key_of(default_variable), &Default::name);
  return ours != kDefaults.end() &&
         std::ranges::any_of(environment, [&](std::string_view variable) {
           const std::string_view name = key_of(variable);
           // Slurm sets the one in every job since 23.11, and the other is what we want ourselves.
           const bool is_choice =
               variable != "HYDRA_BOOTSTRAP=slurm" && variable != "HYDRA_LAUNCHER=rsh";
           return name == ours->name ||
                  (is_choice && !name.empty() && std::ranges::count(ours->rivals, name) > 0);
         });
}

bool is_stale_default(std::string_view variable) {
  return std::ranges::any_of(kDefaults, [&](const Default& each) {
    return each.value.starts_with('/') && variable.ends_with(each.value) &&
           key_of(variable) == each.name;
  });
}

}  // namespace towline::core
