// Chooses the groups that the compact and tight needs of one request are to come from.
// docs/resources.md gives the score.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/worker/stock.hpp"

namespace towline::core {

// One point is kPoint, which makes every term a whole number.
using Score = std::int64_t;
inline constexpr Score kPoint = 2 * kUnit;

struct GroupNeed {
  std::uint32_t resource = 0;  // As couplings name it.
  Amount amount = 0;           // It must fit into all the groups together.
  std::vector<Room> rooms;
};

struct GroupChoice {
  Score score = 0;
  std::vector<std::vector<std::uint32_t>> groups;  // For each need, ascending.
};

// The search has a budget of a few milliseconds. Only hundreds of unequal or coupled groups can
// use it up, and the choice is then the best so far, which is no worse than the fewest groups.
GroupChoice choose_groups(std::span<const GroupNeed> needs,
                          std::span<const pb::Coupling> couplings);

}  // namespace towline::core
