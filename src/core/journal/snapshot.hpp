// A snapshot is a journal like any other: the fewest facts that rebuild a state.
#pragma once

#include <functional>
#include <string_view>

#include "core/model/state.hpp"

namespace towline::core::journal {

enum class Keep : std::uint8_t {
  all,
  live,  // No job that has ended, and no worker that has left unless it ran a job that is kept.
};

// Gives the whole file, header first, to `write` in pieces.
Result<> write_snapshot(const State& state, const std::function<Result<>(std::string_view)>& write,
                        Keep keep = Keep::all);

// Decides when to replace the journal by a snapshot. Waiting until half of it is dead weight keeps
// the cost per fact constant.
class CompactionPolicy {
 public:
  explicit CompactionPolicy(std::uint64_t floor_bytes) : floor_bytes_(floor_bytes) {}

  [[nodiscard]] bool is_due(std::uint64_t file_bytes, std::uint64_t retained_bytes) const {
    return file_bytes > (2 * (retained_bytes + unexplained_bytes_)) + floor_bytes_;
  }

  // After each attempt, failed ones too. What the estimate missed must not call for another.
  void on_attempted(std::uint64_t file_bytes, std::uint64_t retained_bytes) {
    unexplained_bytes_ = file_bytes > retained_bytes ? file_bytes - retained_bytes : 0;
  }

 private:
  std::uint64_t floor_bytes_;
  std::uint64_t unexplained_bytes_ = 0;
};

}  // namespace towline::core::journal
