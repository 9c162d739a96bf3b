// The tasks that could start now, grouped so that the planner's cost follows the number of shapes
// and not that of tasks or jobs.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "base/run_set.hpp"
#include "core/model/shape.hpp"

namespace towline::core {

// The tasks of one submit that the planner need not tell apart. An array is a single lot.
struct Lot {
  std::shared_ptr<const Shape> shape;
  std::int32_t priority = 0;
  std::uint32_t crash_limit = 0;
  bool never_restart = false;
  std::uint32_t sample = 0;   // The position of one of its tasks.
  RunSet ready;               // Positions in the submit.
  std::uint64_t offered = 0;  // How many of those its job's gate lets start.
  bool is_rationed = false;   // By --max-running.
};

// In order of age.
struct LotKey {
  JobId job{};
  std::uint32_t submit = 0;
  std::uint32_t lot = 0;

  auto operator<=>(const LotKey&) const = default;
};

class ReadyQueue {
 public:
  // The lots of one shape and one priority.
  struct Bucket {
    std::map<LotKey, const Lot*> lots;
    std::uint64_t tasks = 0;
  };

  struct Line {
    std::shared_ptr<const Shape> shape;
    std::map<std::int32_t, Bucket, std::greater<>> buckets;  // By priority.
  };

  // Sets `lot.offered`. While that is not 0, the lot must keep its place, shape and priority.
  void offer(const LotKey& key, Lot& lot, std::uint64_t tasks);

  [[nodiscard]] const std::map<ShapeId, Line>& lines() const { return lines_; }
  [[nodiscard]] bool empty() const { return lines_.empty(); }
  // Counters, from which the planner sees whether there is news.
  [[nodiscard]] std::uint64_t lots_arrived() const { return lots_arrived_; }
  [[nodiscard]] std::uint64_t tasks_arrived() const { return tasks_arrived_; }

 private:
  std::map<ShapeId, Line> lines_;
  std::uint64_t lots_arrived_ = 0;
  std::uint64_t tasks_arrived_ = 0;
};

}  // namespace towline::core
