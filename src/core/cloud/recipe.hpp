// What follows from a queue's recipe, and from its instances.
#pragma once

#include <string>

#include "base/result.hpp"
#include "core/model/queues.hpp"

namespace towline::core {

inline constexpr Duration kDefaultInfoTimeout = 90s;

Result<> validate(const pb::Recipe& recipe);

// In EC2's words, or "unlisted" or "forgotten".
std::string phase_of(const pb::Allocation& instance);

double instance_hours(const QueueRecord& record, WallTime now);

}  // namespace towline::core
