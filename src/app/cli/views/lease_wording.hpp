// How leases and terms are put into words.
#pragma once

#include <string>
#include <vector>

#include "leases.pb.h"

namespace towline::app {

// Why it waits, and for how long.
std::string describe_wait(const pb::LeaseInfo& lease);
// A line for each part. Empty if there are none.
std::string describe_terms(const pb::Terms& terms);
// "free", "held", "foreign", "cordoned", "unknown" or "lost".
std::string_view standing_of(const pb::CardInfo& card);
// A line for each holder and stranger, and for what is wrong with it.
std::vector<std::string> users_of(const pb::CardInfo& card);

}  // namespace towline::app
