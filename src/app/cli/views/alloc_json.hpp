// Queues, allocations and their events, as JSON.
#pragma once

#include <vector>

#include "app/cli/views/json.hpp"
#include "core/model/queues.hpp"

namespace towline::app {

namespace json {
Json queue(const pb::QueueInfo& info);
Json node_groups(const pb::FleetReply& status);
Json allocation(const pb::Allocation& allocation);
}  // namespace json

// What a fact changes, given the queues before it.
namespace events {
std::vector<Json> queue_changed(const pb::Queue& queue, const core::Queues& before);
std::vector<Json> allocation_changed(const pb::Allocation& allocation, const core::Queues& before);
}  // namespace events

}  // namespace towline::app
