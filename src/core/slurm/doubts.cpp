#include "core/slurm/doubts.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace towline::core {
namespace {

std::string_view config_value(std::string_view config, std::string_view key) {
  for (const std::string_view line : split(config, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos || trim(line.substr(0, equals)) != key) continue;
    const std::string_view value = trim(line.substr(equals + 1));
    return value == "(null)" ? "" : value;
  }
  return {};
}

void report(std::vector<std::string>& into, const std::vector<std::string>& nodes,
            std::string_view what) {
  if (nodes.empty()) return;
  const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
  into.push_back(fmt::format("{}{}: {}", nodes.front(), others, what));
}

}  // namespace

SlurmDoubts compare_with_slurm(const SlurmCloudSettings& settings, const SlurmNodes& nodes,
                               std::string_view config) {
  // A count after a colon, or a whole partition, may exempt a node as well.
  const auto exempt = expand_hostlist(config_value(config, "SuspendExcNodes"));
  const bool may_be_exempt = !exempt || !config_value(config, "SuspendExcParts").empty();
  std::set<std::string_view> ours;
  std::vector<std::string> missing;
  std::vector<std::string> churning;
  for (const auto& [name, group] : settings.groups) {
    for (const std::string& node : group.nodes) {
      ours.insert(node);
      if (!nodes.contains(node)) missing.push_back(node);
      if (group.static_nodes.contains(node) && !may_be_exempt &&
          std::ranges::count(*exempt, node) == 0) {
        churning.push_back(node);
      }
    }
  }
  std::vector<std::string> unserved;
  for (const auto& [name, node] : nodes) {
    if (node.is("CLOUD") && !ours.contains(name)) unserved.push_back(name);
  }
  SlurmDoubts doubts;
  report(doubts.faults, missing,
         "not shown by Slurm; check the name, and that PrivateData has `cloud`");
  report(doubts.faults, churning,
         "static, but would be powered down and bought again; add to SuspendExcNodes");
  report(doubts.warnings, unserved, "in Slurm's cloud, but in no group, and so without instances");
  return doubts;
}

}  // namespace towline::core
