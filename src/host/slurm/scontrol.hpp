#pragma once

#include <optional>
#include <string>

#include "core/slurm/updates.hpp"

namespace towline::host {

// Blocks, for at most a minute. Gives what it printed.
Result<std::string> run_scontrol(const std::string& program, const core::Scontrol& command);
// All of them, or `only` one.
Result<core::SlurmNodes> read_nodes(const std::string& scontrol,
                                    const std::optional<std::string>& only);

}  // namespace towline::host
