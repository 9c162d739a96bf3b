// The tables about allocation queues.
#pragma once

#include "app/cli/views/view.hpp"

namespace towline::app {

void print_queue_list(View::Queues queues, Console& console);
void print_queue_info(const pb::QueueInfo& queue, View::Allocations allocations, Console& console);
void print_node_groups(const pb::FleetReply& status, Console& console);

}  // namespace towline::app
