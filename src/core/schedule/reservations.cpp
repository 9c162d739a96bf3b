#include "core/schedule/reservations.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {

void Reservations::add(const Reservation& reservation) {
  by_worker_.emplace(reservation.worker, reservation);
  Total& total = by_bucket_[reservation.bucket];
  total.tasks += reservation.tasks;
  total.of = reservation.of;
  total.workers.insert(reservation.worker);
  for_overdue_ += reservation.is_for_overdue ? 1 : 0;
}

void Reservations::withdraw(WorkerId worker) {
  while (const auto entry = by_worker_.extract(worker)) {
    const Reservation& reservation = entry.mapped();
    Total& total = by_bucket_.at(reservation.bucket);
    total.tasks -= reservation.tasks;
    total.workers.extract(worker);
    if (total.workers.empty()) by_bucket_.erase(reservation.bucket);
    for_overdue_ -= reservation.is_for_overdue ? 1 : 0;
  }
}

std::uint64_t Reservations::tasks_of(const BucketKey& bucket) const {
  const Total* total = find_in(by_bucket_, bucket);
  return total != nullptr ? total->tasks : 0;
}

bool Reservations::has_any_above(WorkerId worker, std::int32_t priority) const {
  const auto [first, last] = by_worker_.equal_range(worker);
  return std::any_of(first, last,
                     [&](const auto& entry) { return entry.second.bucket.second > priority; });
}

std::vector<WorkerId> Reservations::outdated(const ReadyQueue& ready) const {
  std::vector<WorkerId> workers;
  for (const auto& [key, total] : by_bucket_) {
    const ReadyQueue::Line* line = find_in(ready.lines(), key.first);
    const auto* bucket = line != nullptr ? find_in(line->buckets, key.second) : nullptr;
    if (bucket != nullptr && bucket->tasks >= std::min(total.tasks, total.of)) continue;
    workers.insert(workers.end(), total.workers.begin(), total.workers.end());
  }
  return workers;
}

}  // namespace towline::core
