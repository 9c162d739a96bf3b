// The parts of a panorama that tell of the past.
#pragma once

#include "core/model/state.hpp"
#include "survey.pb.h"

namespace towline::core {

// With a timeline of at most so many workers.
pb::Charts draw_charts(const State& state, WallTime now, Period period, int lanes);
// For the panorama's waiters too. Windows are drawn for the whole period, which may pass `now`.
void add_card_days(const State& state, WallTime now, Period period, pb::Panorama& panorama);
void add_accounts(const State& state, WallTime now, Period period, pb::Panorama& panorama);

}  // namespace towline::core
