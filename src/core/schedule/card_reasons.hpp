// Why a request waits for its window or for its cards.
#pragma once

#include <optional>
#include <string>

#include "core/model/state.hpp"
#include "core/schedule/round.hpp"

namespace towline::core {

// "lease 3" or "job 3".
std::string call_job(const State& state, JobId id);

// Why no worker on the lease's machine could ever serve it. Nothing if there is none yet.
std::optional<std::string> why_never_leased(const Shape& lease, const State& state);

// Nothing if its terms are not what holds it up.
std::optional<std::string> why_terms_wait(Instant now, JobId job, const Shape& shape,
                                          const Board& board, const State& state);

}  // namespace towline::core
