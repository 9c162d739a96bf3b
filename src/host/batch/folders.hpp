// The directories of allocations, which are for users to read. The journal does not rely on them.
#pragma once

#include <string>

#include "base/result.hpp"
#include "fleet.pb.h"

namespace towline::host {

Result<> write_script(const pb::Allocation& allocation, const std::string& script);
void mark_submitted(const pb::Allocation& allocation, const std::string& id);
// Of all queues' failed submissions, only the latest few are kept.
void mark_failed(const pb::Allocation& allocation, const std::string& error);
void remove_folder(const pb::Allocation& allocation);

}  // namespace towline::host
