// Which cards a worker has: the units of its GPU resources, with what their drivers know of them.
#pragma once

#include <vector>

#include "core/cards/fit.hpp"
#include "resources.pb.h"

namespace towline::core {

// What a desktop takes, with some room to spare.
inline constexpr std::uint64_t kDefaultTolerance = std::uint64_t{512} << 20U;

// A driver's cards have their index as their label, but MIG instances their UUID.
Cards list_cards(const pb::Hardware& hardware, const std::vector<pb::Card>& known_to_drivers,
                 std::uint64_t tolerance);

}  // namespace towline::core
