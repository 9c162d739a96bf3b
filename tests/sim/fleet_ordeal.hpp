// One life of a cluster whose workers all come from allocation queues.
//
// It has faults in the provider and the server, and then none. All jobs must finish with no help,
// and no allocation may be left.
#pragma once

#include "sim/cluster.hpp"

namespace towline::sim {

void run_batch_ordeal(Cluster& cluster);
void run_cloud_ordeal(Cluster& cluster);

}  // namespace towline::sim
