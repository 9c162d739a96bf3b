// Where the settings and slurm.conf disagree.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/slurm/nodes.hpp"
#include "core/slurm/settings.hpp"

namespace towline::core {

struct SlurmDoubts {
  std::vector<std::string> faults;
  std::vector<std::string> warnings;  // They may be meant.
};

// `config` is from `scontrol show config`.
SlurmDoubts compare_with_slurm(const SlurmCloudSettings& settings, const SlurmNodes& nodes,
                               std::string_view config);

}  // namespace towline::core
