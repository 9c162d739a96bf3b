// Time zones, as the C library knows them.
#pragma once

#include "base/result.hpp"
#include "cards.pb.h"

namespace towline::host {

// For the next ten years, in the window's zone or else in ours. It changes TZ for a moment, so no
// other thread may be running.
Result<> add_shifts(pb::Window& window);

}  // namespace towline::host
