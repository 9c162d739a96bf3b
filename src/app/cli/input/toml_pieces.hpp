// Cuts a job file into pieces that are TOML documents of their own, since the tree of a whole file
// with a million tasks would take gigabytes.
#pragma once

#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

struct TomlPiece {
  std::string_view text;
  std::size_t lines_before = 0;
};

// Every piece but the first begins with a [[task]] header, and all but the last have at least
// `least_bytes`. `name` is the file's, for errors.
Result<std::vector<TomlPiece>> cut_at_tasks(std::string_view text, std::string_view name,
                                            std::size_t least_bytes);

}  // namespace towline::app
