// A number of cpus over time, and the tasks that ended meanwhile, in bounded room.
//
// It keeps changes of the number and not the tasks' spans. So an event costs the same however long
// its task ran, events may come in any order, and tasks that still run are in every plot. Bins that
// have no event are not stored, and all bins double in width when there are too many. The last hour
// is then kept a second time, in narrow ones.
#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "survey.pb.h"

namespace towline::core {

struct Period {
  [[nodiscard]] Duration length() const { return to - from; }
  [[nodiscard]] Period within(const Period& other) const {
    return {std::max(from, other.from), std::min(to, other.to)};
  }

  WallTime from;
  WallTime to;
};

// The columns of a chart.
struct Axis {
  // At most so many, on the grid of the bins. That may take an earlier start.
  static Axis over(Period period, std::size_t columns);

  [[nodiscard]] std::size_t columns() const;

  Period period;
  Duration step{};
};

class Activity {
 public:
  struct Event {
    std::int64_t change = 0;  // An Amount.
    std::uint32_t finished = 0;
    std::uint32_t failed = 0;
    JobId job{};  // That has most of the cpus afterwards.
  };

  explicit Activity(std::uint32_t most_bins) : most_bins_(most_bins) {}

  void add(WallTime time, const Event& event);

  [[nodiscard]] double cpus() const;
  // Nothing has happened outside `life`.
  [[nodiscard]] pb::Plot plot(const Axis& axis, Period life) const;

  // The present number is not in these. It follows from the facts before them.
  [[nodiscard]] pb::Activity saved() const;
  void restore(const pb::Activity& saved);

 private:
  struct Bin {
    std::int64_t index = 0;  // Its start, in widths since 1970.
    std::int64_t change = 0;
    double moment = 0;  // The sum of each change, times the seconds from the start until it.
    std::uint64_t finished = 0;
    std::uint64_t failed = 0;
    JobId job{};
  };
  using Bins = std::vector<Bin>;

  static void add_to(Bins& bins, Duration width, WallTime time, const Event& event);
  void widen();

  Bins whole_;
  Bins recent_;  // Empty while `whole_` is as fine.
  std::int64_t level_ = 0;
  std::uint32_t doublings_ = 0;
  std::uint32_t most_bins_;
};

}  // namespace towline::core
