// The top of a script: its shebang, and the flags in its #HQ lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/cli/syntax.hpp"

namespace towline::app {

struct Script {
  struct Word {
    std::string text;
    std::size_t line = 0;
  };

  std::string name;
  std::vector<std::string> interpreter;
  std::vector<Word> directives;
  std::string doubt;  // About what was read as written, but may not have been meant.
};

// `name` is the file's, for errors.
Result<Script> parse_script(std::string_view text, std::string name);
// Only its first 32 KiB count.
Result<Script> read_script(const std::string& path);

// Fills in the targets of the options that the directives give.
Result<> apply_directives(const Script& script, const Syntax& syntax);

}  // namespace towline::app
