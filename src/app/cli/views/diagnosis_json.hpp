// Reasons, statistics, policies and attempts in JSON.
#pragma once

#include "app/cli/views/json.hpp"
#include "app/cli/views/view.hpp"

namespace towline::app::json {

Json reasons(const pb::Reply::Reasons& answer);
Json stats(const core::JobStats& stats);
Json policy(const pb::Policy& policy);
Json gate(const pb::Gate& gate);
// Adds how the task ended, what it used, and its earlier attempts.
void add_accounts(Json& fields, const pb::TaskInfo& task);

}  // namespace towline::app::json
