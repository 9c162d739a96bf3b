// Running a program of the user's on behalf of a command.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

// Finds it on PATH, and waits for it. It shares our stdio, and has our environment with the
// NAME=VALUE strings laid over it. Any exit status but 0 is an error.
Result<> run_program(std::vector<std::string> args, std::vector<std::string> variables = {});

}  // namespace towline::app
