// The grammar of what a task asks for.
#pragma once

#include <string_view>

#include "base/amount.hpp"
#include "resources.pb.h"

namespace towline::app {

// "all", or an amount and perhaps a policy: "4", "0.5 scatter", "8tight!". Only `mem` may have a
// unit, as in "2GiB", and only `mem` may be 0.
Result<pb::Need> parse_need(std::string_view resource, std::string_view text);
Result<pb::Need> parse_cpu_need(std::string_view text);
// "gpus/nvidia=2".
Result<pb::Need> parse_named_need(std::string_view text);

Result<Amount> weight_from(double weight);
Result<Amount> parse_weight(std::string_view text);

// `mem=0`, which some workflow engines send when their user has set nothing.
bool asks_for_nothing(const pb::Need& need);

// In bytes, from a number with a unit.
Result<std::uint64_t> parse_size(std::string_view text);

}  // namespace towline::app
