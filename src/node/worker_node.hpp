// Joins a worker's state machine to its uplink, for the program and the simulation alike.
#pragma once

#include "core/worker/worker.hpp"
#include "node/uplink.hpp"

namespace towline::node {

link::DialOptions dial_options_for(const pb::WorkerConfig& config, const link::Recovery& recovery);

// Hands the uplink's news to the worker, settles it and sends its messages. The other effects are
// the caller's to carry out.
core::WorkerEffects step_worker(Now now, Uplink& uplink, core::Worker& worker);

}  // namespace towline::node
