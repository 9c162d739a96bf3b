// Which workers are making room for which waiting tasks. It keeps one blocked task from holding
// room on every worker.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "core/model/ready_queue.hpp"

namespace towline::core {

// The ready tasks of one shape and one priority.
using BucketKey = std::pair<ShapeId, std::int32_t>;

struct Reservation {
  WorkerId worker{};
  BucketKey bucket;
  std::uint64_t tasks = 0;      // 0 for a node of a multi-node task.
  std::uint64_t of = 0;         // How many such tasks were waiting.
  bool is_for_overdue = false;  // And not by priority.
};

class Reservations {
 public:
  void add(const Reservation& reservation);
  void withdraw(WorkerId worker);

  [[nodiscard]] std::uint64_t tasks_of(const BucketKey& bucket) const;
  [[nodiscard]] bool has_any(WorkerId worker) const { return by_worker_.contains(worker); }
  [[nodiscard]] bool has_any_above(WorkerId worker, std::int32_t priority) const;
  [[nodiscard]] std::size_t for_overdue() const { return for_overdue_; }
  // Those that hold room for more tasks than still wait.
  [[nodiscard]] std::vector<WorkerId> outdated(const ReadyQueue& ready) const;

 private:
  struct Total {
    std::uint64_t tasks = 0;
    std::uint64_t of = 0;
    std::multiset<WorkerId> workers;
  };

  std::multimap<WorkerId, Reservation> by_worker_;
  std::map<BucketKey, Total> by_bucket_;
  std::size_t for_overdue_ = 0;
};

}  // namespace towline::core
