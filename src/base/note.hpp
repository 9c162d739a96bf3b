// A line for the log, as a value, so that code without I/O can have its say.
#pragma once

#include <cstdint>
#include <string>

namespace towline {

enum class Level : std::uint8_t { debug, info, warn, error };

struct Note {
  Level level = Level::info;
  std::string text;
};

}  // namespace towline
