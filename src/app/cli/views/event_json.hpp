// The events that describe a worker or a submit.
#pragma once

#include "app/cli/views/json.hpp"
#include "core/model/state.hpp"

namespace towline::app::events {

Json descriptor(const pb::Hardware& hardware);

Json worker_connected(const pb::Fact::Joined& fact);
Json worker_lost(const pb::Fact::Left& fact);
Json worker_overview(const pb::Fact::Observed& fact);
// `state` is that before the fact.
Json job_submitted(const pb::Fact::Submitted& fact, const core::State& state);

}  // namespace towline::app::events
