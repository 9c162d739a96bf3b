// A follower is what turns the launch of a sprint's first task into that of a later one.
//
// It is a frame of frames: the variables that name the task, its directory, the paths of its stdout
// and stderr, and its last arguments. A shepherd reads it with cold caches, which a parser would
// take several times as long to fill.
#pragma once

#include <string>
#include <string_view>

#include "core/worker/launch.hpp"

namespace towline::core {

// Only for a task that may be in a sprint.
void append_follower(std::string& followers, const Assignment& task, const LaunchSite& site);
// `follower` is what its frame holds. True if each of the variables lies where it did.
bool turn_into(pb::Launch& launch, std::string_view follower);

}  // namespace towline::core
