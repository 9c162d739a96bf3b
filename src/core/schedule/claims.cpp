#include "core/schedule/claims.hpp"

#include "base/containers.hpp"

namespace towline::core {

void Claims::add(const Claim& claim) {
  by_worker_.emplace(claim.worker, claim);
  Total& total = by_bucket_[claim.bucket];
  total.tasks += claim.tasks;
  total.workers.insert(claim.worker);
  for_overdue_ += claim.is_for_overdue ? 1 : 0;
}

void Claims::withdraw(WorkerId worker) {
  while (const auto entry = by_worker_.extract(worker)) {
    const Claim& claim = entry.mapped();
    Total& total = by_bucket_.at(claim.bucket);
    total.tasks -= claim.tasks;
    total.workers.extract(worker);
    if (total.workers.empty()) by_bucket_.erase(claim.bucket);
    for_overdue_ -= claim.is_for_overdue ? 1 : 0;
  }
}

std::uint64_t Claims::tasks_of(const BucketKey& bucket) const {
  const Total* total = find_in(by_bucket_, bucket);
  return total != nullptr ? total->tasks : 0;
}

std::vector<WorkerId> Claims::outdated(const ReadyQueue& ready) const {
  std::vector<WorkerId> workers;
  for (const auto& [key, total] : by_bucket_) {
    const ReadyQueue::Line* line = find_in(ready.lines(), key.first);
    const auto* bucket = line != nullptr ? find_in(line->buckets, key.second) : nullptr;
    if (bucket != nullptr && bucket->tasks >= total.tasks) continue;
    workers.insert(workers.end(), total.workers.begin(), total.workers.end());
  }
  return workers;
}

}  // namespace towline::core
