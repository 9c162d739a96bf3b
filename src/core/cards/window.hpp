// Times of day. A window is open whenever its zone's clock shows a time in it, so an hour that
// summer time skips never matches, and one that it repeats matches twice.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"
#include "cards.pb.h"

namespace towline::core {

// "[DAYS] HH:MM-HH:MM [ZONE]". The caller adds the zone's shifts.
Result<pb::Window> parse_window(std::string_view text);
Result<> validate(const pb::Window& window);
std::string describe(const pb::Window& window);

bool is_open(const pb::Window& window, WallTime time);
// The first time after `time` at which it opens or closes.
WallTime next_change(const pb::Window& window, WallTime time);
// When to look at it again. The wall clock can be set, or run on while the machine sleeps.
inline Instant next_look(const pb::Window& window, Now now) {
  return now.instant + std::min<Duration>(next_change(window, now.wall) - now.wall, 10s);
}
// "Sat 23:00", in the window's zone.
std::string local_time(const pb::Window& window, WallTime time);

}  // namespace towline::core
