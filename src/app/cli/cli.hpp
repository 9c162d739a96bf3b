// The command line.
#pragma once

#include <string>
#include <vector>

namespace towline::app {

// `args` begins with the program's name. Gives the exit status.
int run_command_line(const std::vector<std::string>& args);

}  // namespace towline::app
