// What a state alone can tell clients about its jobs and workers.
#pragma once

#include "core/model/state.hpp"
#include "infos.pb.h"
#include "leases.pb.h"

namespace towline::core {

void add_counts(const StateCounts& counts, pb::TaskCounts& sum);
// Without what is private or large.
pb::TaskSpec shown(pb::TaskSpec task);
pb::CardInfo::Who who_is(const Job& job);

// Without details.
pb::JobInfo outline(const Job& job);
// Without its config and its tasks.
pb::WorkerInfo outline(const Stint& worker, const State& state);

}  // namespace towline::core
