// One life of a few GPU boxes, which leases and batch tasks share.
#pragma once

#include "sim/cluster.hpp"

namespace towline::sim {

// With crashes, foreign processes and failing drivers, and then none. All that has no deadline must
// get its cards, which it would not if any requests had deadlocked.
void run_card_ordeal(Cluster& cluster);

// From and until so many minutes after `now`.
pb::Window window_after(WallTime now, int opens, int closes);

}  // namespace towline::sim
