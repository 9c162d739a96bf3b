#include "core/model/worker_record.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {

std::vector<Attempt> WorkerRecord::attempts_of(JobId job) const {
  std::vector<Attempt> attempts;
  for (auto entry = held.lower_bound({job, {}}); entry != held.end() && entry->first.job == job;
       ++entry) {
    attempts.push_back({job, entry->first.task, entry->second.instance});
  }
  return attempts;
}

bool WorkerRecord::holds_any_of(JobId job) const {
  const auto first = held.lower_bound({job, {}});
  return first != held.end() && first->first.job == job;
}

bool WorkerRecord::holds(const Attempt& attempt) const {
  const Holding* holding = find_in(held, attempt.key());
  return holding != nullptr && holding->instance == attempt.instance;
}

bool WorkerRecord::has_crashed() const {
  return departure && is_crash(*departure) && !was_reclaimed;
}

std::uint32_t WorkerRecord::gang_size() const {
  std::uint32_t nodes = loan ? loan->nodes : 0;
  for (const auto& [use, count] : usage) {
    nodes = std::max(nodes, use.shape->variants[use.variant].nodes);
  }
  return nodes;
}

}  // namespace towline::core
