#include "core/worker/environment.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "core/exec/mpirun.hpp"

namespace towline::core {
namespace {

std::string_view variable_name(const char* variable) {
  return {variable, std::strcspn(variable, "=")};
}

// It belongs to the task from within which this worker or job was started.
bool is_stale(std::string_view name) {
  constexpr std::array<std::string_view, 17> kNames{
      "TASK_ID",   "INSTANCE_ID", "ACCESS_KEY", "MEMORY_LIMIT", "GPUS",     "HOLDER",
      "LEASE_ID",  "ENTRY",       "CPUS",       "PIN",          "TASK_DIR", "ERROR_FILENAME",
      "NODE_FILE", "HOST_FILE",   "NUM_NODES",  "NODE_RANK",    "RSH"};
  if (!name.starts_with("HQ_") && !name.starts_with("TOWLINE_")) return false;
  name.remove_prefix(name.find('_') + 1);
  return name.starts_with("RESOURCE_") || std::ranges::count(kNames, name) > 0;
}

template <class Visit>
void for_each_variable(std::string& block, const Visit& visit) {
  for (std::size_t at = 0; at < block.size(); at += std::strlen(&block[at]) + 1) visit(&block[at]);
}

}  // namespace

bool describes_the_machine(std::string_view name) {
  constexpr std::array<std::string_view, 4> kPrefixes{"SLURM_", "PBS_", "CUDA_VISIBLE_DEVICES",
                                                      "ROCR_VISIBLE_DEVICES"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

std::vector<char*> merge_environment(char* const* workers, pb::Launch& launch) {
  std::vector<char*> merged;
  std::vector<std::string_view> decided;  // A few dozen at most, so a search is quickest.
  const auto decide = [&](char* variable) {
    const auto earlier = std::ranges::find(decided, variable_name(variable));
    if (earlier != decided.end()) {
      merged[static_cast<std::size_t>(earlier - decided.begin())] = variable;
      return;
    }
    decided.push_back(variable_name(variable));
    merged.push_back(variable);
  };
  const auto inherit = [&](char* variable) {
    const std::string_view name = variable_name(variable);
    if (is_stale(name) || is_stale_default(variable)) return;
    if (std::ranges::count(decided, name) == 0) merged.push_back(variable);
  };

  if (launch.has_submitter_env() && !launch.is_local()) {
    for (char* const* each = workers; *each != nullptr; ++each) {
      if (describes_the_machine(variable_name(*each))) decide(*each);
    }
  }
  for_each_variable(*launch.mutable_env(), decide);
  if (launch.has_submitter_env()) {
    for_each_variable(*launch.mutable_submitter_env(), inherit);
  } else {
    for (char* const* each = workers; *each != nullptr; ++each) inherit(*each);
  }
  for_each_variable(*launch.mutable_mpirun_env(), [&](char* variable) {
    if (!is_overruled(variable, merged)) merged.push_back(variable);
  });
  merged.push_back(nullptr);
  return merged;
}

}  // namespace towline::core
