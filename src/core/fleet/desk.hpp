// What the fleet keeps for one queue. This class has what all providers have in common.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/note.hpp"
#include "base/random.hpp"
#include "core/fleet/crews.hpp"
#include "core/fleet/plan.hpp"
#include "core/fleet/tuning.hpp"
#include "core/server/outgoing.hpp"

namespace towline::core {

// The server.
class FleetOwner {
 public:
  virtual ~FleetOwner() = default;
  virtual void record(Now now, pb::Fact fact) = 0;
  virtual void send_when_durable(Outgoing message) = 0;
  virtual void note(Level level, std::string text) = 0;
  // It gets no more tasks, for as long as its link lasts.
  virtual void drain(WorkerId worker) = 0;
  virtual void dismiss(Now now, WorkerId worker) = 0;
  // Its machine is gone. With `is_reclaimed`, that is no fault of its tasks.
  virtual void give_up(Now now, WorkerId worker, bool is_reclaimed) = 0;
  [[nodiscard]] virtual bool is_in_contact(WorkerId worker) const = 0;
  // While not, new workers would be of no use.
  [[nodiscard]] virtual bool may_dispatch() const = 0;
};

// What the desks share.
struct Office {
  void plan_by(Instant when) { plan_at = earliest({plan_at, when}); }
  void call_by(Deadline when) { call_at = earliest({call_at, when}); }

  const State& state;
  FleetOwner& owner;
  const Tuning tuning;
  const std::string directory;
  Random random;
  Crews crews{state};
  Deadline plan_at;
  Deadline call_at;
  bool is_winding_down = false;
};

class Desk {
 public:
  Desk(Office& office, const QueueRecord& record);
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;
  virtual ~Desk() = default;

  // Finds out whether the provider would take the queue, and tells the askers.
  virtual void start_trial(Now now) = 0;
  [[nodiscard]] virtual Supply supply(Instant now) const = 0;
  virtual void follow(Now now, const QueuePlan& plan) = 0;
  virtual void make_calls(Now now) = 0;
  // It has joined, left, or lost contact.
  virtual void on_worker(Now now, WorkerId worker, const pb::Allocation& allocation) = 0;
  virtual void on_edited(Instant /*now*/) {}
  virtual void on_resumed(Now now) = 0;
  // Whether its idle workers are waiting for the other nodes of a task.
  [[nodiscard]] virtual bool is_gathering() const { return false; }
  virtual void wind_down(Now now) = 0;

  // Whether nothing is left to wait for, if the queue is not listed.
  [[nodiscard]] virtual bool is_clear() const = 0;
  // While winding down: whether there is a call that is worth waiting for.
  [[nodiscard]] virtual bool is_busy() const = 0;
  // What winding down has not been able to cancel.
  [[nodiscard]] virtual std::vector<std::string> leftovers() const = 0;
  [[nodiscard]] pb::QueueInfo describe(Now now, const QueuePlan& plan) const;

  std::vector<Asker> askers;  // Of a trial.

 protected:
  // Fills in why it is or is not submitting.
  virtual void explain(Now now, const QueuePlan& plan, pb::QueueInfo& info) const = 0;
  // The part of that which demand and limits account for.
  [[nodiscard]] std::string explain_demand(const QueuePlan& plan) const;

  void update(Now now, pb::Queue queue);
  void record_complaint(Now now, std::string error);
  [[nodiscard]] const std::string& last_error() const { return last_error_; }
  void answer_trial(const std::optional<std::string>& error);
  void learn_hardware(Now now, const Stint& worker);
  void judge_yield(Instant now, const Crew& crew);
  [[nodiscard]] Crew crew_of(const pb::Allocation& allocation) const {
    return office_.crews.of(record_, allocation);
  }
  [[nodiscard]] bool is_any_in_contact(const Crew& crew) const;

  Office& office_;
  FleetOwner& owner_ = office_.owner;
  const Tuning& tuning_ = office_.tuning;
  const QueueRecord& record_;
  Instant held_until_;           // After allocations that came to nothing.
  std::uint32_t fruitless_ = 0;  // In a row, they ran no task although some waited.
  bool is_needed_ = false;

 private:
  std::string last_error_;
  WallTime last_error_at_;
};

}  // namespace towline::core
