// towline generate-man-page
#pragma once

#include "app/cli/command.hpp"
#include "app/cli/parser.hpp"

namespace towline::app {

// It reads the two syntaxes only when it runs.
void add_man_page_command(Commands& commands, const Syntax& global,
                          const std::vector<CommandSyntax>& syntaxes);

}  // namespace towline::app
