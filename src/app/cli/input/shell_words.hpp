// Splits a command as a POSIX shell does, with quotes and backslashes but no expansion.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

// Gives at least one word.
Result<std::vector<std::string>> parse_shell_words(std::string_view text);

}  // namespace towline::app
