// Matches a command line against the declared syntax.
#pragma once

#include <expected>
#include <string>
#include <vector>

#include "app/cli/syntax.hpp"

namespace towline::app {

struct CommandSyntax {
  std::string path;  // A group comes before its commands.
  std::string summary;
  std::string example;
  bool is_group = false;  // It does nothing by itself.
  Syntax syntax;
};

// No command is to run: help was asked for, or the usage is wrong.
struct ParseExit {
  int status = 0;  // 0 puts the text on stdout.
  std::string text;
};

inline constexpr int kUsageError = 2;
inline constexpr const char* kSummary =
    "Towline runs many tasks on whatever machines you have, and loses no work.";

// Prints the text, and gives the status.
int exit_with(const ParseExit& exit);

// Fills in the targets of the parameters that were given, and gives the index of the command.
std::expected<std::size_t, ParseExit> parse_command_line(
    std::vector<std::string> args, const Syntax& global,
    const std::vector<CommandSyntax>& commands);

}  // namespace towline::app
