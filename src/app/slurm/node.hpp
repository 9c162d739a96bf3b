#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"
#include "core/slurm/settings.hpp"

namespace towline::app {

// Runs `slurm-cloud node` on an instance. `start_slurmd` gets the node's name as its last argument.
// It returns when the instance should end.
Result<> serve_as_cloud_node(const core::SlurmCloudSettings& settings,
                             std::vector<std::string> start_slurmd);

}  // namespace towline::app
