// A changing set of numbers, held as runs of consecutive ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace towline {

class RunSet {
 public:
  RunSet() = default;
  // The numbers below `end`, from `first` on.
  explicit RunSet(std::uint32_t end, std::uint32_t first = 0);

  // Both say whether that changed anything.
  bool insert(std::uint32_t number);
  bool erase(std::uint32_t number);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::vector<std::uint32_t> lowest(std::size_t limit) const;

 private:
  std::map<std::uint32_t, std::uint32_t> first_by_last_;  // So that taking from the front is cheap.
  std::uint64_t size_ = 0;
};

}  // namespace towline
