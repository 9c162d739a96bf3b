#include "core/model/queues.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"

namespace towline::core {

// Its end may be noticed late, but it ends itself at its walltime.
double QueueRecord::seconds_of(const pb::Allocation& instance, WallTime now) const {
  const WallTime end = instance.ended_at() != 0 ? from_unix_ns(instance.ended_at()) : now;
  const Duration span = std::max(end - from_unix_ns(instance.queued_at()), Duration{});
  const Duration walltime = span_from(std::max(limits().walltime(), instance.life()));
  return to_seconds(walltime > 0s ? std::min(span, walltime) : span);
}

void Queues::apply(pb::Queue queue) {
  const QueueId id{queue.id()};
  mention(id);
  queues_[id].queue = std::move(queue);
}

void Queues::apply(pb::Allocation allocation) {
  const QueueId id{allocation.queue()};
  const std::uint32_t number = allocation.number();
  mention(id);
  QueueRecord* record = find_in(queues_, id);
  if (record == nullptr) return;
  record->queue.set_last_number(std::max(record->queue.last_number(), number));
  if (!allocation.is_gone()) {
    record->open[number] = std::move(allocation);
    return;
  }
  // A snapshot has the sum in its queue, and never shows these as open.
  if (record->open.erase(number) > 0 && allocation.has_instance()) {
    record->queue.set_past_instance_seconds(record->queue.past_instance_seconds() +
                                            record->seconds_of(allocation, {}));
  }
  if (!allocation.id().empty()) record->past[number] = std::move(allocation);
  if (record->past.size() > limits::kPastAllocations) record->past.erase(record->past.begin());
}

void Queues::mention(QueueId id) {
  if (id < kFirstTrial) last_id_ = std::max(last_id_, id);
}

std::uint64_t Queues::bytes() const {
  constexpr std::uint64_t kBytesPerFact = 200;
  std::uint64_t facts = 0;
  for (const auto& [id, record] : queues_) facts += 1 + record.open.size() + record.past.size();
  return facts * kBytesPerFact;
}

const pb::Allocation* Queues::find(QueueId queue, std::uint32_t number) const {
  const QueueRecord* record = find_in(queues_, queue);
  return record != nullptr ? find_in(record->open, number) : nullptr;
}

}  // namespace towline::core
