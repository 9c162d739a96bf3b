// When a cloud node starts its slurmd, and when it ends itself.
//
// It ends once neither Slurm nor the manager has vouched for it for a while. A node that works is
// left alone however dead the manager, and a manager that lives ends nodes itself.
#pragma once

#include <optional>
#include <string>

#include "base/time.hpp"
#include "core/slurm/nodes.hpp"

namespace towline::core {

// A clock that is ahead makes no heartbeat last for ever.
inline bool is_fresh(std::optional<WallTime> heartbeat, WallTime now, Duration timeout) {
  return heartbeat && std::chrono::abs(now - *heartbeat) < timeout;
}

class Vigil {
 public:
  // Slurm works out a node's boot time from two clocks of whole seconds. If that comes out before
  // the order to power up, it ignores the slurmd until ResumeTimeout. That can happen to a spare
  // instance, which is up before the order.
  static constexpr Duration kSlurmdDelay = 2s;

  Vigil(Instant now, std::string instance, Duration timeout)
      : instance_(std::move(instance)), timeout_(timeout), vouched_at_(now) {}

  // `nodes` is empty if Slurm cannot be reached. Gives the node that the instance serves, once its
  // slurmd may start.
  std::optional<std::string> observe(Now now, const SlurmNodes& nodes,
                                     std::optional<WallTime> heartbeat) {
    std::optional<std::string> served;
    for (const auto& [name, node] : nodes) {
      const bool is_down = node.is("DOWN") && !node.is_rebooting();
      if (node.instance == instance_ && !node.is_off() && !is_down) served = name;
    }
    if (served || is_fresh(heartbeat, now.wall, timeout_)) vouched_at_ = now.instant;
    slurmd_at_ = served ? slurmd_at_.value_or(now.instant + kSlurmdDelay) : Deadline{};
    return is_due(slurmd_at_, now.instant) ? served : std::nullopt;
  }

  [[nodiscard]] bool is_over(Instant now) const { return now >= vouched_at_ + timeout_; }

 private:
  std::string instance_;
  Duration timeout_;
  Instant vouched_at_;
  Deadline slurmd_at_;
};

}  // namespace towline::core
