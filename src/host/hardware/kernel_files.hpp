// Reading the small text files under /proc and /sys.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace towline::host {

// Trimmed. Empty if it cannot be read.
std::string read_kernel_file(const std::string& path);

// Those of the words that are whole numbers without a sign.
std::vector<std::uint64_t> numbers_in(std::string_view line);

}  // namespace towline::host
