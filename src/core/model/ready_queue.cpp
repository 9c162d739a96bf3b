#include "core/model/ready_queue.hpp"

#include <utility>

namespace towline::core {

void ReadyQueue::offer(const LotKey& key, Lot& lot, std::uint64_t tasks) {
  const std::uint64_t before = std::exchange(lot.offered, tasks);
  if (tasks == before) return;
  Line& line = lines_[lot.shape->id];
  Bucket& bucket = line.buckets[lot.priority];
  bucket.tasks += tasks - before;
  if (tasks > before) tasks_arrived_ += tasks - before;
  if (before == 0) {
    line.shape = lot.shape;
    bucket.lots[key] = &lot;
    ++lots_arrived_;
  }
  if (tasks == 0) bucket.lots.erase(key);
  if (bucket.lots.empty()) line.buckets.erase(lot.priority);
  if (line.buckets.empty()) lines_.erase(lot.shape->id);
}

}  // namespace towline::core
