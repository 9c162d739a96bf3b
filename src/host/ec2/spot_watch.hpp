// Tells a worker on EC2 when its instance is about to be taken away.
#pragma once

#include <functional>

#include "io/event_loop.hpp"

namespace towline::host {

// Asks on a thread of its own. `on_notice` is called at most once, on the loop, with the time by
// which the worker should begin to stop its tasks.
void watch_for_spot_notice(const io::EventLoop& loop, std::function<void(Instant)> on_notice);

}  // namespace towline::host
