// A set of ids held as ranges, so that ten million consecutive ones cost as much as one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline {

// first, first + step, ... up to and including last.
struct IdRange {
  std::uint32_t first = 0;
  std::uint32_t last = 0;
  std::uint32_t step = 1;

  [[nodiscard]] std::uint64_t size() const { return (std::uint64_t{last - first} / step) + 1; }
  bool operator==(const IdRange&) const = default;
};

// Ids have positions, counted from 0 in ascending order. The ranges ascend and never interleave.
class IdSet {
 public:
  IdSet() = default;

  // Refuses malformed ranges and repeated ids.
  static Result<IdSet> of(std::vector<IdRange> ranges);
  // "1-100", "2-10:2,15".
  static Result<IdSet> parse(std::string_view text);

  // `id` must be above every id in the set.
  void append(std::uint32_t id);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::span<const IdRange> ranges() const { return ranges_; }

  [[nodiscard]] std::uint32_t at(std::uint64_t position) const {
    if (!is_one_run() || position >= size_) return search_at(position);
    return ranges_.front().first + static_cast<std::uint32_t>(position);
  }
  [[nodiscard]] std::uint64_t count_below(std::uint64_t id) const;
  [[nodiscard]] std::optional<std::uint64_t> position_of(std::uint32_t id) const {
    const std::uint64_t position = is_one_run() ? id - ranges_.front().first : search_for(id);
    if (position >= size_) return std::nullopt;
    return position;
  }
  [[nodiscard]] bool contains(std::uint32_t id) const { return position_of(id).has_value(); }
  [[nodiscard]] std::optional<std::uint32_t> first_from(std::uint64_t id) const;

  [[nodiscard]] IdSet below(std::uint64_t bound) const;
  [[nodiscard]] std::string to_string() const;

 private:
  // Nearly all sets are, and the server asks them several times for each task.
  [[nodiscard]] bool is_one_run() const { return ranges_.size() == 1 && ranges_.front().step == 1; }
  [[nodiscard]] std::uint32_t search_at(std::uint64_t position) const;
  [[nodiscard]] std::uint64_t search_for(std::uint32_t id) const;  // Or gives the size.
  void append_range(IdRange range);
  Result<> append_interleaved(std::span<const IdRange> ranges);

  std::vector<IdRange> ranges_;
  std::vector<std::uint64_t> positions_;  // Of each range's first id.
  std::uint64_t size_ = 0;
};

}  // namespace towline
