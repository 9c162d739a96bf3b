#include "base/run_set.hpp"

#include <iterator>
#include <utility>

namespace towline {

RunSet::RunSet(std::uint32_t end, std::uint32_t first) : size_(end - first) {
  if (end > first) first_by_last_[end - 1] = first;
}

bool RunSet::insert(std::uint32_t number) {
  const auto above = first_by_last_.lower_bound(number);
  if (above != first_by_last_.end() && above->second <= number) return false;
  std::uint32_t first = number;
  if (above != first_by_last_.begin() && std::prev(above)->first == number - 1) {
    first = first_by_last_.extract(std::prev(above)).mapped();
  }
  if (above != first_by_last_.end() && above->second == number + 1) {
    above->second = first;
  } else {
    first_by_last_.emplace_hint(above, number, first);
  }
  ++size_;
  return true;
}

bool RunSet::erase(std::uint32_t number) {
  const auto run = first_by_last_.lower_bound(number);
  if (run == first_by_last_.end() || run->second > number) return false;
  const std::uint32_t first = std::exchange(run->second, number + 1);
  if (first < number) first_by_last_.emplace_hint(run, number - 1, first);
  if (run->first == number) first_by_last_.erase(run);
  --size_;
  return true;
}

std::vector<std::uint32_t> RunSet::lowest(std::size_t limit) const {
  std::vector<std::uint32_t> numbers;
  for (const auto& [last, first] : first_by_last_) {
    for (std::uint64_t number = first; number <= last; ++number) {
      if (numbers.size() == limit) return numbers;
      numbers.push_back(static_cast<std::uint32_t>(number));
    }
  }
  return numbers;
}

}  // namespace towline
