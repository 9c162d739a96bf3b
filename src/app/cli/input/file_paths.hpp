// The paths of --input and --output, and of their keys in a job file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

// `here`, the current directory, and the shell's name for it if that leads through a link.
std::vector<std::string> names_of_current_directory(const std::string& here);

// Both take an absolute path under the current directory for the relative one.
Result<std::string> parse_input_path(std::string_view text);
// A folder that is here already gets a slash, so that tasks find it there on any worker.
Result<std::string> parse_output_path(std::string_view text);

}  // namespace towline::app
