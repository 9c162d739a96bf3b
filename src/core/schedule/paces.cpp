#include "core/schedule/paces.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {
namespace {

// How much work a worker should have queued: several syncs' worth, even on a network file system.
constexpr Duration kHorizon = 100ms;
constexpr std::uint64_t kMostAheadPerSlot = 256;

}  // namespace

// One slow task counts at once and in full, since too long a queue does more harm than too short.
void Paces::observe(JobId job, Duration ran_for) {
  Duration& typical = typical_[job];
  ran_for = std::clamp<Duration>(ran_for, 1us, 24h);
  typical = ran_for > kHorizon || typical == 0s ? ran_for : ((typical * 7) + ran_for) / 8;
}

std::uint64_t Paces::ahead_per_slot(JobId job) const {
  const Duration* typical = find_in(typical_, job);
  if (typical == nullptr) return 0;
  return std::min(static_cast<std::uint64_t>(kHorizon / *typical), kMostAheadPerSlot);
}

}  // namespace towline::core
