// The fleet's timing. docs/allocations.md names the variables that change it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace towline::core {

struct Tuning {
  Duration tick = 5s;  // News is gathered for this long before it is acted on.
  Duration longest_delay = 30s;
  std::optional<Duration> refresh_interval;
  std::uint32_t most_boot_failures = 3;
  std::uint32_t most_instance_failures = 10;
  // What a provider says is at most this old, and a call that was cut off takes effect within it.
  Duration lag = 1min;
  Duration call_timeout = 2min;
  Duration boot_timeout = 30min;

  // 5 s, 10 s, and so on up to 15 min.
  [[nodiscard]] Duration backoff(std::uint32_t failures) const {
    return tick * std::min(180U, 1U << std::min(failures - 1, 8U));
  }
  [[nodiscard]] Duration probe_interval() const { return 720 * tick; }
  // Slurm forgets a job five minutes after its end, so what may end unnoticed is asked about
  // sooner.
  [[nodiscard]] Duration longest_poll_gap(bool is_all_in_sight) const {
    return refresh_interval.value_or((is_all_in_sight ? 360 : 24) * tick);
  }

  // For EC2. With the usual tick, these are 1 s, 15 s, 1 min, 3 min, 5 min, 5 min and 10 min.
  [[nodiscard]] Duration shortest_list_gap() const { return tick / 5; }
  [[nodiscard]] Duration eager_list_gap() const { return 3 * tick; }
  [[nodiscard]] Duration health_interval() const { return 12 * tick; }
  [[nodiscard]] Duration impairment_grace() const { return 36 * tick; }
  [[nodiscard]] Duration order_life() const { return 60 * tick; }
  [[nodiscard]] Duration orphan_grace() const { return 60 * tick; }
  [[nodiscard]] Duration capacity_hold() const { return 120 * tick; }
};

}  // namespace towline::core
