// How policies, gates and attempts are put into words, in whichever view.
#pragma once

#include <string>
#include <string_view>

#include "model.pb.h"

namespace towline::app {

std::string_view name_of(pb::PastAttempt::Sequel sequel);  // "retried".
std::string_view name_of(pb::Outcome::Kind kind);          // "out_of_memory".
// Also of an attempt that was cut off, and has no outcome of its own.
std::string describe_ending(const pb::PastAttempt& attempt);

// A line for each setting.
std::string describe_policy(const pb::TaskSpec& task);
std::string describe_gate(const pb::Gate& gate);

}  // namespace towline::app
