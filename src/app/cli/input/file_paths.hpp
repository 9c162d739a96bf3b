// The paths of --input and --output, and of their keys in a job file.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::app {

// Both take an absolute path under the current directory for the relative one.
Result<std::string> parse_input_path(std::string_view text);
// A folder that is here already gets a slash, so that tasks find it there on any worker.
Result<std::string> parse_output_path(std::string_view text);

}  // namespace towline::app
