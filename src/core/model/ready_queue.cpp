#include "core/model/ready_queue.hpp"

namespace towline::core {

void ReadyQueue::update(const LotKey& key, const Lot& lot, std::uint64_t before) {
  const std::uint64_t after = lot.ready.size();
  if (after == before) return;
  Line& line = lines_[lot.shape->id];
  Bucket& bucket = line.buckets[lot.priority];
  bucket.tasks += after - before;
  if (after > before) tasks_arrived_ += after - before;
  if (before == 0) {
    line.shape = lot.shape;
    bucket.lots[key] = &lot;
    ++lots_arrived_;
  }
  if (after == 0) bucket.lots.erase(key);
  if (bucket.lots.empty()) line.buckets.erase(lot.priority);
  if (line.buckets.empty()) lines_.erase(lot.shape->id);
}

}  // namespace towline::core
