// What a state shows on a dashboard or in a report. A server adds what no journal knows.
//
// No part of this looks at more than a few hundred tasks, however many there are.
#pragma once

#include <functional>

#include "core/model/state.hpp"
#include "survey.pb.h"

namespace towline::core {

using IsInContact = std::function<bool(WorkerId)>;

// Without lanes and cards.
pb::Census take_census(const State& state, const IsInContact& is_in_contact);
std::vector<pb::Panorama::Queue> tally_queues(const State& state);

// It fails if the job or the task does not exist.
Result<pb::Panorama> survey(const State& state, WallTime now, const pb::Survey& request,
                            const IsInContact& is_in_contact);
// With all the charts, and the accounts, for that period of a journal that ends at `end`.
pb::Panorama survey_for_report(const State& state, WallTime end, Period period);

}  // namespace towline::core
