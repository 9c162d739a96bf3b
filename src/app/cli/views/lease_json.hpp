#pragma once

#include "app/cli/views/json.hpp"
#include "leases.pb.h"

namespace towline::app::json {

Json terms(const pb::TaskSpec& task);
Json lease(const pb::LeaseInfo& lease);
Json card(const pb::CardInfo& info);

}  // namespace towline::app::json
