#include "core/worker/environment.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <optional>
#include <string_view>

#include "core/exec/mpirun.hpp"

namespace towline::core {
namespace {

// It belongs to the task from within which this worker or job was started.
bool is_stale(const Variable& variable) {
  constexpr std::array<std::string_view, 17> kNames{
      "TASK_ID",   "INSTANCE_ID", "ACCESS_KEY", "MEMORY_LIMIT", "GPUS",     "HOLDER",
      "LEASE_ID",  "ENTRY",       "CPUS",       "PIN",          "TASK_DIR", "ERROR_FILENAME",
      "NODE_FILE", "HOST_FILE",   "NUM_NODES",  "NODE_RANK",    "RSH"};
  if (is_stale_default(variable.text)) return true;
  std::string_view name = variable.name;
  if (!name.starts_with("HQ_") && !name.starts_with("TOWLINE_")) return false;
  name.remove_prefix(name.find('_') + 1);
  return name.starts_with("RESOURCE_") || std::ranges::count(kNames, name) > 0;
}

template <class Visit>
void for_each_variable(std::string& block, const Visit& visit) {
  for (std::size_t at = 0; at < block.size(); at += std::strlen(&block[at]) + 1) {
    visit(Variable{&block[at]});
  }
}

// All that are decided come before any that is inherited.
class Merger {
 public:
  explicit Merger(std::size_t inherited) {
    constexpr std::size_t kUsuallyDecided = 32;
    decided_.reserve(kUsuallyDecided);
    merged_.reserve(kUsuallyDecided + inherited);
  }

  void decide(const Variable& variable) {
    if (const auto earlier = place_of(variable.name)) {
      merged_[*earlier] = variable.text;
      return;
    }
    marks_.set(mark_of(variable.name));
    decided_.push_back(variable.name);
    merged_.push_back(variable.text);
  }

  void inherit(const Variable& variable) {
    if (!place_of(variable.name)) merged_.push_back(variable.text);
  }

  std::vector<char*> result() && { return std::move(merged_); }

 private:
  static std::uint8_t mark_of(std::string_view name) {
    return static_cast<std::uint8_t>((name.size() * 37) + (name.empty() ? 0 : name.back()));
  }

  [[nodiscard]] std::optional<std::size_t> place_of(std::string_view name) const {
    if (!marks_.test(mark_of(name))) return std::nullopt;
    const auto found = std::ranges::find(decided_, name);
    if (found == decided_.end()) return std::nullopt;
    return static_cast<std::size_t>(found - decided_.begin());
  }

  std::vector<char*> merged_;
  std::vector<std::string_view> decided_;
  std::bitset<256> marks_;  // Of the decided names. They spare most of the searches.
};

}  // namespace

bool describes_the_machine(std::string_view name) {
  constexpr std::array<std::string_view, 4> kPrefixes{"SLURM_", "PBS_", "CUDA_VISIBLE_DEVICES",
                                                      "ROCR_VISIBLE_DEVICES"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

Variable::Variable(char* assignment)
    : text(assignment), name(assignment, std::strcspn(assignment, "=")) {}

std::vector<Variable> heritable(char* const* environment) {
  std::vector<Variable> variables;
  for (char* const* each = environment; *each != nullptr; ++each) variables.emplace_back(*each);
  std::erase_if(variables, is_stale);
  return variables;
}

std::vector<char*> merge_environment(std::span<const Variable> workers, pb::Launch& launch) {
  Merger merger{workers.size()};
  if (launch.has_submitter_env() && !launch.is_local()) {
    for (const Variable& each : workers) {
      if (describes_the_machine(each.name)) merger.decide(each);
    }
  }
  for_each_variable(*launch.mutable_env(), [&](const Variable& each) { merger.decide(each); });
  if (launch.has_submitter_env()) {
    for_each_variable(*launch.mutable_submitter_env(), [&](const Variable& each) {
      if (!is_stale(each)) merger.inherit(each);
    });
  } else {
    for (const Variable& each : workers) merger.inherit(each);
  }
  std::vector<char*> merged = std::move(merger).result();
  for_each_variable(*launch.mutable_mpirun_env(), [&](const Variable& each) {
    if (!is_overruled(each.text, merged)) merged.push_back(each.text);
  });
  merged.push_back(nullptr);
  return merged;
}

}  // namespace towline::core
