// Millions of short byte strings, kept in the blocks in which they arrived.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace towline::core {

class Blobs {
 public:
  struct Block {
    std::string bytes;
    std::vector<std::uint32_t> ends;
    std::uint32_t first = 0;  // The position of its first string.
  };

  void add(std::string bytes, std::vector<std::uint32_t> ends) {
    bytes.shrink_to_fit();
    ends.shrink_to_fit();
    bytes_ += bytes.size();
    const std::uint32_t first = size();
    blocks_.push_back({std::move(bytes), std::move(ends), first});
  }

  [[nodiscard]] std::string_view at(std::uint32_t position) const {
    const Block& block = *std::prev(std::ranges::upper_bound(blocks_, position, {}, &Block::first));
    const std::uint32_t index = position - block.first;
    const std::uint32_t start = index == 0 ? 0 : block.ends[index - 1];
    return std::string_view{block.bytes}.substr(start, block.ends[index] - start);
  }

  [[nodiscard]] std::uint32_t size() const {
    if (blocks_.empty()) return 0;
    return blocks_.back().first + static_cast<std::uint32_t>(blocks_.back().ends.size());
  }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

 private:
  std::vector<Block> blocks_;
  std::uint64_t bytes_ = 0;
};

}  // namespace towline::core
