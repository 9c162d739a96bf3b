#include "core/model/worker_record.hpp"

#include <algorithm>

#include "base/containers.hpp"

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

bool WorkerRecord::is_main_node() const {
  return std::ranges::any_of(usage,
                             [](const auto& each) { return each.first.shape->is_multi_node(); });
}

}  // namespace towline::core
