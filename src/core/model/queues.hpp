// What the server must not forget about allocation queues. A fact holds a whole queue or a whole
// allocation, and takes the place of the one before it.
#pragma once

#include <cstdint>
#include <map>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "fleet.pb.h"

namespace towline::core {

// Trials are numbered apart, so that they leave no gaps among the ids that users see.
inline constexpr QueueId kFirstTrial{1U << 31U};

struct QueueRecord {
  using Allocations = std::map<std::uint32_t, pb::Allocation>;  // By number.

  [[nodiscard]] QueueId id() const { return QueueId{queue.id()}; }
  [[nodiscard]] const pb::QueueSpec& spec() const { return queue.spec(); }
  [[nodiscard]] const pb::QueueLimits& limits() const { return queue.spec().limits(); }
  [[nodiscard]] bool is_listed() const { return !queue.is_trial() && !queue.is_removed(); }
  [[nodiscard]] bool wants(const pb::Allocation& allocation) const {
    return is_listed() && !allocation.is_unwanted();
  }
  [[nodiscard]] bool is_in_cloud() const { return spec().manager() == pb::WorkerConfig::EC2; }
  // How long an instance has existed, as far as we know.
  [[nodiscard]] double seconds_of(const pb::Allocation& instance, WallTime now) const;
  // Whether the outcome of its last launch is still unknown.
  [[nodiscard]] bool is_in_doubt() const {
    return !open.empty() && open.rbegin()->second.id().empty();
  }

  pb::Queue queue;
  Allocations open;  // The provider may still have these.
  Allocations past;  // The latest of the others.
};

class Queues {
 public:
  void apply(pb::Queue queue);
  void apply(pb::Allocation allocation);
  void drop(QueueId id) { queues_.erase(id); }
  // Keeps the id from being issued again.
  void mention(QueueId id);

  [[nodiscard]] const std::map<QueueId, QueueRecord>& all() const { return queues_; }
  [[nodiscard]] QueueId last_id() const { return last_id_; }
  // About their size in a snapshot.
  [[nodiscard]] std::uint64_t bytes() const;
  // Null unless it is open.
  [[nodiscard]] const pb::Allocation* find(QueueId queue, std::uint32_t number) const;

 private:
  std::map<QueueId, QueueRecord> queues_;
  QueueId last_id_{};
};

inline bool is_waiting(const pb::Allocation& allocation) {
  return allocation.state() <= pb::Allocation::QUEUED;
}

inline bool has_ended(const pb::Allocation& allocation) {
  return allocation.state() >= pb::Allocation::FINISHED;
}

}  // namespace towline::core
