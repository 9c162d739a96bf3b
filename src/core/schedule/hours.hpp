// Which of the ready tasks are outside their windows. It looks again only when that can have
// changed.
#pragma once

#include <map>

#include "core/model/ready_queue.hpp"

namespace towline::core {

class Hours {
 public:
  // True if a window has opened or closed.
  bool update(Now now, const ReadyQueue& ready);
  [[nodiscard]] Deadline next_deadline() const { return look_at_; }

  [[nodiscard]] bool is_shut(const Shape& shape) const { return opens_at_.contains(shape.id); }
  // If it is shut.
  [[nodiscard]] std::optional<WallTime> opens_at(const Shape& shape) const;

 private:
  std::map<ShapeId, WallTime> opens_at_;
  std::uint64_t lots_seen_ = 0;
  Deadline look_at_;
};

}  // namespace towline::core
