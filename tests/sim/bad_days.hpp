// What turns an ordeal into a campaign's bad day: policies, gates, bad nodes, and users who steer.
#pragma once

#include "sim/cluster.hpp"

namespace towline::sim {

// How long after the healing a job may yet be retried, since most end only then.
inline constexpr Duration kLastRetry = 5s;

pb::Request steering(pb::Request::Steer::Verb verb, std::uint32_t id);

// Most tasks get a policy and habits that call for it. The job may come after those of `cluster`.
void involve_policy(Cluster& cluster, Errand& errand);

// Orders, and looks at snapshots, at random times.
void steer_jobs(Cluster& cluster, Duration over);
void steer_workers(Cluster& cluster, Duration over);
// From now on, no job stays held.
void keep_releasing(Cluster& cluster);

}  // namespace towline::sim
