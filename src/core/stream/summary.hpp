// What a directory of stream files holds, in numbers.
#pragma once

#include <array>
#include <cstdint>

namespace towline::core {

struct StreamSummary {
  using Sizes = std::array<std::uint64_t, 2>;  // Of stdout and of stderr.

  std::uint64_t files = 0;
  std::uint64_t jobs = 0;
  std::uint64_t tasks = 0;
  std::uint64_t open = 0;        // Tasks whose newest attempt has not ended.
  std::uint64_t superseded = 0;  // Attempts that are not their task's newest.
  Sizes bytes{};
  Sizes superseded_bytes{};
};

}  // namespace towline::core
