// How values are put into words, in whichever view.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/cli/views/console.hpp"
#include "base/id_set.hpp"
#include "client.pb.h"

namespace towline::app {

std::string_view name_of(pb::TaskState state);  // "RUNNING".
Text colored(pb::TaskState state);

// RFC 3339, in UTC, to the nanosecond.
std::string timestamp(std::int64_t unix_ns);

// The first arguments, with the long ones replaced by their size.
std::vector<std::string> shown_args(const pb::TaskSpec& task);

// With "..." for what does not fit in a line.
std::string abridged(const IdSet& ids);

Text progress_bar(const pb::TaskCounts& counts, std::size_t cells = 40);

}  // namespace towline::app
