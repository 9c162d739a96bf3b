// The server's state as the journal gives it, and how to tell two apart.
#pragma once

#include <string>
#include <string_view>

#include "core/model/state.hpp"

namespace towline::sim {

std::string snapshot_of(const core::State& state);
core::State replay(std::string_view journal);
// In their snapshots, and in what follows from those: which tasks may start, as what, and what
// workers hold.
void require_same(const core::State& made, const core::State& right, std::string_view made_by);
// Its running totals are what counting afresh gives, and its charts can be drawn.
void require_true_to(const core::State& state, const pb::Panorama& panorama);

}  // namespace towline::sim
