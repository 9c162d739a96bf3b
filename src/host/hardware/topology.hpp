// The cpus, as hwloc sees them.
#pragma once

#include "core/worker/hardware.hpp"

namespace towline::host {

// Fills in `cpus` and `hyper_threads`. If hwloc fails, the cpus are one group.
void survey_cpus(core::Survey& survey);

}  // namespace towline::host
