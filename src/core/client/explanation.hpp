// Which workers could ever run a task. Their load plays no part.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/amount.hpp"
#include "base/ids.hpp"
#include "base/time.hpp"
#include "client.pb.h"

namespace towline::core {

struct Explanation {
  struct Time {
    Duration requested{};
    std::optional<Duration> left;  // None without a limit.

    [[nodiscard]] bool is_met() const { return !left || *left >= requested; }
  };

  struct Nodes {
    std::uint32_t requested = 0;
    std::uint32_t group_size = 0;

    [[nodiscard]] bool is_met() const { return group_size >= requested; }
  };

  struct Resource {
    pb::Need need;
    Amount total = 0;

    // Any amount will do for `all`.
    [[nodiscard]] Amount least() const { return std::max<Amount>(need.amount(), 1); }
    [[nodiscard]] bool is_met() const { return total >= least(); }
  };

  using Check = std::variant<Time, Nodes, Resource>;

  struct Worker {
    WorkerId id{};
    std::string group;
    std::vector<std::vector<Check>> variants;

    [[nodiscard]] std::size_t runnable_variants() const;
  };

  // It is a multi-node task, and no one group has as many workers that could run it as it needs.
  [[nodiscard]] bool lacks_a_group() const;

  JobId job{};
  pb::TaskInfo task;
  std::vector<Worker> workers;
};

// Those of the workers that have ended are left out.
std::vector<Explanation::Worker> check_workers(const pb::TaskSpec& spec,
                                               std::span<const pb::WorkerInfo> workers);

}  // namespace towline::core
