// How fast a job's tasks have lately ended, and so when it will.
#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"
#include "chronicle.pb.h"

namespace towline::core {

class Forecast {
 public:
  struct Outlook {
    double tasks_per_second = 0;
    std::optional<Duration> time_left;  // None once the last tasks are overdue.
  };

  // `is_alone` if no other task of the job runs.
  void on_start(WallTime time, bool is_alone);
  void on_end(WallTime time, Duration ran_for);

  // None unless the tasks that have ended say something about those that run.
  [[nodiscard]] std::optional<Outlook> outlook(WallTime now, std::uint64_t waiting,
                                               std::uint64_t running) const;

  [[nodiscard]] pb::Forecast saved() const;
  void restore(const pb::Forecast& saved);

 private:
  struct Mark {
    WallTime time;
    std::uint64_t ended = 0;
    double seconds = 0;  // That those ran.
  };

  [[nodiscard]] double mean_seconds() const;
  [[nodiscard]] bool has_stalled(WallTime now) const;

  Mark older_;  // The pace is that from here to the latest.
  Mark newer_;
  Mark latest_;
  WallTime last_start_;
};

}  // namespace towline::core
