// How fast a job's tasks have lately ended, and so when it will. No snapshot keeps this.
#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace towline::core {

class Forecast {
 public:
  // Of a task, while no other of the job's runs.
  void on_lone_start(WallTime time);
  void on_end(WallTime time, Duration ran_for);

  // 0 until a task has ended.
  [[nodiscard]] double tasks_per_second() const;
  [[nodiscard]] std::optional<Duration> time_left(WallTime now, std::uint64_t waiting,
                                                  std::uint64_t running) const;

 private:
  struct Mark {
    WallTime time;
    std::uint64_t ended = 0;
  };

  Mark older_;  // The rate is that from here to the latest.
  Mark newer_;
  Mark latest_;
};

}  // namespace towline::core
