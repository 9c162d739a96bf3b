// Gets machines from providers while tasks wait for them. It shares the demand out among the
// queues, and each queue's desk deals with its provider. Everything in this class is soft state.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/fleet/desk.hpp"

namespace towline::core {

struct FleetOptions {
  Tuning tuning;
  std::string directory;   // Each allocation gets one under it.
  std::uint64_t seed = 0;  // For tokens, so it must differ each time.
};

class Fleet {
 public:
  Fleet(Instant now, const State& state, FleetOwner& owner, FleetOptions options);

  void on_request(Now now, Asker asker, const pb::FleetRequest& request);
  void on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer);
  void on_answer(Now now, const CloudCall& call, const CloudAnswer& answer);
  // It has joined, left, or lost contact.
  void on_worker_news(WorkerId worker);
  // Cancels every allocation, at the end of a run.
  void wind_down(Now now);

  // Before tasks are handed out, so that none goes to an allocation that is being canceled.
  void hear_workers(Now now);
  // After that, so that the tasks which are still ready have no place.
  void settle(Now now);
  [[nodiscard]] Deadline next_deadline() const {
    return desks_.empty() ? Deadline{} : earliest({office_.plan_at, office_.call_at});
  }

  // The queue must be listed.
  [[nodiscard]] pb::QueueInfo describe(Now now, QueueId id) const;
  [[nodiscard]] std::vector<pb::QueueInfo> describe_all(Now now) const;
  // Whether the worker runs in one of our allocations.
  [[nodiscard]] bool owns(WorkerId worker) const { return allocation_of(worker) != nullptr; }
  // Whether it is to stay although it is idle.
  [[nodiscard]] bool awaits_others(WorkerId worker) const;
  // While winding down: whether there is a call that is worth waiting for.
  [[nodiscard]] bool is_busy() const;
  // The allocations that winding down has not been able to cancel.
  [[nodiscard]] std::vector<std::string> leftovers() const;

 private:
  Desk& open_desk(Instant now, QueueId id);
  [[nodiscard]] std::map<QueueId, QueuePlan> make_plans(Now now) const;
  [[nodiscard]] const pb::Allocation* allocation_of(WorkerId worker) const;

  // orders.cpp: what users ask for.
  Result<> start_trial(Now now, Asker asker, const pb::QueueSpec& spec);
  Result<pb::FleetReply> carry_out(Now now, const pb::FleetRequest& request);
  Result<QueueId> add(Now now, const pb::QueueSpec& spec);
  Desk& create(Now now, QueueId id, const pb::QueueSpec& spec);
  Result<> change(Now now, const QueueRecord& record, const pb::FleetRequest& request);
  void update(Now now, pb::Queue queue);

  const State& state_;
  FleetOwner& owner_;
  Office office_;
  std::map<QueueId, std::unique_ptr<Desk>> desks_;
  std::set<WorkerId> worker_news_;
  std::uint64_t tasks_seen_ = 0;
};

}  // namespace towline::core
