#pragma once

#include "app/cli/views/view.hpp"

namespace towline::app {

void print_lease_list(const pb::LeaseReply& reply, Console& console);
void print_lease(const pb::LeaseInfo& lease, Console& console);
void print_cards(const pb::LeaseReply& reply, Console& console);

}  // namespace towline::app
