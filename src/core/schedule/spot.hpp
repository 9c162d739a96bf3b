// A seat during one round of planning: what is free on it, and what of that is held for others.
#pragma once

#include <cstdint>
#include <map>

#include "core/schedule/seat.hpp"

namespace towline::core {

class Spot {
 public:
  explicit Spot(const Seat& seat);

  [[nodiscard]] const Seat& seat() const { return *seat_; }
  [[nodiscard]] WorkerId id() const { return seat_->worker->id; }
  [[nodiscard]] const Amounts& total() const { return seat_->worker->stock; }
  [[nodiscard]] const Amounts& free() const { return free_; }
  // What is free and not held.
  [[nodiscard]] const Amounts& room() const { return room_; }
  [[nodiscard]] std::uint32_t running(const Use& use) const;
  [[nodiscard]] std::uint32_t queued(const Use& use) const;
  [[nodiscard]] bool is_vacant() const { return running_.empty() && !is_taken_ && !is_contested_; }
  // Something that comes first waits for it, so nothing may queue there.
  [[nodiscard]] bool is_contested() const { return is_contested_; }
  [[nodiscard]] bool has_grown() const { return has_grown_; }
  [[nodiscard]] double cpu_utilization() const;

  // The largest share of any resource that is lacking for one more such task.
  [[nodiscard]] double shortfall(const std::vector<Need>& needs) const;
  // How many more could run at once, if all of a lower priority ended.
  [[nodiscard]] std::uint64_t room_by_right(const Use& use) const;

  void start(const Use& use, std::uint64_t tasks);
  // Keeps from later comers what `tasks` such tasks will need. False if that changed nothing.
  bool hold(const Use& use, std::uint64_t tasks);
  // For a multi-node task, which runs here or waits to.
  void take_whole();

 private:
  [[nodiscard]] Amount sure_to_be_freed(ResourceId resource, const std::vector<Need>& needs) const;

  const Seat* seat_;
  std::map<Use, std::uint32_t> running_;
  Amounts free_;
  Amounts room_;
  bool is_taken_ = false;
  bool is_contested_ = false;
  bool has_grown_ = false;
};

}  // namespace towline::core
