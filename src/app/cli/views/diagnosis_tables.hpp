// What `why` and `job stats` print for people.
#pragma once

#include "app/cli/views/view.hpp"

namespace towline::app {

void print_reasons(Console& console, const pb::Reply::Reasons& answer);
void print_stats(Console& console, const core::JobStats& stats);

}  // namespace towline::app
