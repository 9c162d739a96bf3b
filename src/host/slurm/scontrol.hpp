#pragma once

#include <string>

#include "core/slurm/updates.hpp"

namespace towline::host {

// Blocks, for at most a minute. Gives what it printed.
Result<std::string> run_scontrol(const std::string& program, const core::Scontrol& command);

}  // namespace towline::host
