// One life of a cluster whose workers all come from allocation queues.
#pragma once

#include "sim/cluster.hpp"

namespace towline::sim {

// With faults in the manager and the server, and then none. All jobs must finish with no help, and
// no allocation may be left.
void run_fleet_ordeal(Cluster& cluster);

}  // namespace towline::sim
