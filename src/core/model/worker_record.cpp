#include "core/model/worker_record.hpp"

#include <algorithm>

namespace towline::core {

std::vector<Attempt> WorkerRecord::attempts_of(JobId job) const {
  std::vector<Attempt> attempts;
  for (const auto& [key, holding] : held.of(job)) {
    attempts.push_back({job, key.task, holding.instance});
  }
  return attempts;
}

bool WorkerRecord::holds(const Attempt& attempt) const {
  const Holding* holding = held.find(attempt.key());
  return holding != nullptr && holding->instance == attempt.instance;
}

std::uint32_t WorkerRecord::gang_size() const {
  std::uint32_t nodes = loan ? loan->nodes : 0;
  for (const auto& [use, count] : usage) {
    nodes = std::max(nodes, use.shape->variants[use.variant].nodes);
  }
  return nodes;
}

}  // namespace towline::core
