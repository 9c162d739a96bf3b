// The ready tasks, as demand for machines that are not here yet. Each machine that is offered takes
// the tasks that it could start at once, and the next one gets what is left.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/state.hpp"

namespace towline::core {

// What the workers of some future allocation will be like.
struct Prospect {
  // With `is_partial`, what `hardware` does not name is taken to be plentiful.
  Prospect(const pb::Hardware& hardware, bool is_partial, const Shapes& shapes);

  // Why they could never run such a task: "asks for 8 cpus, and its workers have 4".
  [[nodiscard]] std::optional<std::string> objection(const Shape& shape,
                                                     const Shapes& shapes) const;
  [[nodiscard]] bool suits(const Variant& variant) const;
  // Tasks get the worker's life, less a little for it to register.
  [[nodiscard]] Duration longest_task() const;

  Amounts stock;
  Duration life{};
  double min_utilization = 0;
  std::uint32_t most_nodes = 1;
  bool has_shared_disk = true;
};

class Demand {
 public:
  // Without leases, which stay on their machine, and without tasks whose window is shut.
  Demand(const ReadyQueue& ready, WallTime now);

  // Offers so many machines to single-node tasks. Gives how many of them got enough to be worth it.
  std::uint32_t fill(const Prospect& prospect, std::uint32_t machines);
  // Offers `prospect.most_nodes` machines to one multi-node task. Gives how many it takes.
  std::uint32_t take_gang(const Prospect& prospect);

  // Whether any of the tasks that are left would suit.
  [[nodiscard]] bool has_any_for(const Prospect& prospect) const;

 private:
  struct Entry {
    const Shape* shape = nullptr;
    std::int32_t priority = 0;
    std::uint64_t tasks = 0;
  };
  using Load = std::vector<std::pair<Entry*, std::uint64_t>>;

  Load load_for(const Prospect& prospect);

  std::vector<Entry> entries_;  // The highest priority first.
};

}  // namespace towline::core
