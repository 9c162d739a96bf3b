// The timing that keeps a task from being alive twice when a worker is cut off.
//
// A worker may run tasks for one lease after it *sent* a renewal that the server answered. The
// server counts the same lease from when it *received* its last renewal, or from its own start,
// and both are later. So however long messages are delayed, the worker's time is up first:
//
//   lease              the worker starts to stop its tasks
//   + kStopGrace       it kills them
//   + kWatchdogMargin  its keeper kills it, in case it is frozen
//   + kRequeueMargin   the server gives the tasks to others
#pragma once

#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

inline constexpr Duration kDefaultReconnectTimeout = 10min;
inline constexpr Duration kStopGrace = 1s;
inline constexpr Duration kWatchdogMargin = 2s;
inline constexpr Duration kRequeueMargin = 4s;

inline Duration lease_of(const pb::WorkerConfig& config) {
  const bool waits = config.on_server_lost() == pb::WorkerConfig::WAIT;
  return waits ? span_from(config.reconnect_timeout()) : 2 * span_from(config.heartbeat());
}

inline Duration requeue_after(const pb::WorkerConfig& config) {
  const Duration clock_drift = lease_of(config) / 1000;
  return lease_of(config) + clock_drift + kRequeueMargin;
}

}  // namespace towline::core
