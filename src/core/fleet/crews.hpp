// Which workers have registered from which allocation. They say so by the provider's id.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/state.hpp"

namespace towline::core {

struct Crew {
  [[nodiscard]] std::size_t size() const { return present.size() + departed.size(); }
  [[nodiscard]] const Stint& any() const { return present.empty() ? *departed.at(0) : *present[0]; }
  // Whether any of them has started a task.
  [[nodiscard]] bool has_worked() const;

  std::vector<const WorkerRecord*> present;  // Each is valid until that worker leaves.
  std::vector<const Stint*> departed;
};

class Crews {
 public:
  explicit Crews(const State& state) : state_(state) {}

  // After workers have joined.
  void catch_up();

  [[nodiscard]] Crew of(const QueueRecord& queue, const pb::Allocation& allocation) const;

 private:
  const State& state_;
  std::map<std::string, std::vector<WorkerId>, std::less<>> by_id_;
  WorkerId last_worker_{};
};

bool belongs_to(const Stint& worker, const QueueRecord& queue, const pb::Allocation& allocation);

}  // namespace towline::core
