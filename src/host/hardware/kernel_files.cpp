#include "host/hardware/kernel_files.hpp"

#include <charconv>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {

std::string read_kernel_file(const std::string& path) {
  return std::string{trim(io::read_file(path, 16 * limits::kMiB).value_or(""))};
}

std::vector<std::uint64_t> numbers_in(std::string_view line) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view word : split(line, ' ')) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error == std::errc{} && end == word.end()) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace towline::host
