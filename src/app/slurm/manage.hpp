#pragma once

#include "base/result.hpp"
#include "core/slurm/settings.hpp"

namespace towline::app {

// Runs `slurm-cloud manage` until a signal. Instances run on, for the next manager.
Result<> manage_cloud_nodes(const core::SlurmCloudSettings& settings);

// Asks EC2 whether each group's instances could be launched, and Slurm whether it has the nodes.
Result<> check_node_groups(const core::SlurmCloudSettings& settings);

}  // namespace towline::app
