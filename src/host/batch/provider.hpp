// Slurm and PBS as providers for the fleet.
#pragma once

#include "base/time.hpp"
#include "core/fleet/provider.hpp"
#include "host/batch/script.hpp"

namespace towline::host {

// It blocks for up to `timeout` for each command that it runs.
core::ProviderAnswer call_batch_system(const core::ProviderCall& call, const Homeland& home,
                                       Duration timeout);

}  // namespace towline::host
