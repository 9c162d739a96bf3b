// The reconciler: it gets allocations from providers while tasks wait for them, keeps track of each
// until the provider has let go of it, and cancels what nobody needs.
//
// Intent is on disk before a call is made. So after a crash or a lost reply, an allocation is
// sought by its token, and no other is asked for until it has been found or cannot turn up any
// more. Everything in this class is soft state.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/note.hpp"
#include "base/random.hpp"
#include "core/fleet/crews.hpp"
#include "core/fleet/plan.hpp"
#include "core/fleet/provider.hpp"
#include "core/fleet/tuning.hpp"
#include "core/server/outgoing.hpp"

namespace towline::core {

struct FleetOptions {
  Tuning tuning;
  std::string directory;   // Each allocation gets one under it.
  std::uint64_t seed = 0;  // For tokens, so it must differ each time.
};

class Fleet {
 public:
  // The server.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void record(Now now, pb::Fact fact) = 0;
    virtual void send_when_durable(Outgoing message) = 0;
    virtual void note(Level level, std::string text) = 0;
    virtual void dismiss(Now now, WorkerId worker) = 0;
    // Its machine is gone. With `is_reclaimed`, that is no fault of its tasks.
    virtual void give_up(Now now, WorkerId worker, bool is_reclaimed) = 0;
    [[nodiscard]] virtual bool is_in_contact(WorkerId worker) const = 0;
    // While not, new workers would be of no use.
    [[nodiscard]] virtual bool may_dispatch() const = 0;
  };

  Fleet(Instant now, const State& state, Owner& owner, FleetOptions options);

  void on_request(Now now, Asker asker, const pb::FleetRequest& request);
  void on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer);
  // It has joined, left, or lost contact.
  void on_worker_news(WorkerId worker);
  // Cancels every allocation, at the end of a run.
  void wind_down(Now now);

  // Before tasks are handed out, so that none goes to an allocation that is being canceled.
  void hear_workers(Now now);
  // After that, so that the tasks which are still ready have no place.
  void settle(Now now);
  [[nodiscard]] Deadline next_deadline() const {
    return desks_.empty() ? Deadline{} : earliest({plan_at_, call_at_});
  }

  // Whether the worker runs in one of our allocations.
  [[nodiscard]] bool owns(WorkerId worker) const { return allocation_of(worker) != nullptr; }
  // While winding down: whether there is a call that is worth waiting for.
  [[nodiscard]] bool is_busy() const;
  // The allocations that winding down has not been able to cancel.
  [[nodiscard]] std::vector<std::string> leftovers() const;

 private:
  using Kind = ProviderCall::Kind;

  // Of one open allocation.
  struct Track {
    Instant known_at;   // Its launch had ended by then.
    Instant last_join;  // Its workers had all registered by then.
    WorkerId last_worker{};
    bool is_inherited = false;  // From an earlier server, and not seen alive by this one.
    bool was_refused = false;
    bool was_missing = false;  // From the last list.
    Deadline running_since;
    Deadline surplus_since;
    Deadline canceled_at;
    Deadline deserted_at;  // All its workers left of their own accord.
    std::string detail;
  };

  // The calls of one kind for one queue.
  struct Line {
    Deadline busy_since;
    std::uint32_t failures = 0;
    Instant not_before;
  };

  // Of one queue.
  struct Desk {
    Line& line(Kind kind) { return lines.at(raw(kind)); }
    [[nodiscard]] const Line& line(Kind kind) const { return lines.at(raw(kind)); }
    [[nodiscard]] bool is_busy() const {
      return std::ranges::any_of(lines,
                                 [](const Line& each) { return each.busy_since.has_value(); });
    }

    std::map<std::uint32_t, Track> tracks;
    std::array<Line, 3> lines;
    Deadline poll_at;
    Duration poll_gap{};
    Instant held_until;           // After allocations that came to nothing.
    std::uint32_t fruitless = 0;  // In a row, they ran no task although some waited.
    bool is_needed = false;
    std::string last_error;
    WallTime last_error_at;
    std::vector<Asker> askers;  // Of a trial.
  };

  // fleet.cpp: calls and time.
  void make_calls(Now now, const QueueRecord& record);
  void call(Instant now, const QueueRecord& record, Kind kind, std::vector<pb::Allocation> about);
  void cancel_unwanted(Instant now, const QueueRecord& record);
  void on_canceled(Now now, const QueueRecord& record, const ProviderAnswer& answer);
  void complain(Now now, const QueueRecord& record, std::string error);
  void answer_trial(const QueueRecord& record, const std::optional<std::string>& error);
  void plan_by(Instant when) { plan_at_ = earliest({plan_at_, when}); }
  void poll_soon(Instant now, QueueId queue);
  void update(Now now, pb::Queue queue);
  void update(Now now, const pb::Allocation& allocation);
  Track& track_of(const pb::Allocation& allocation);

  // scaling.cpp: asking for allocations, and giving them up.
  [[nodiscard]] std::map<QueueId, QueuePlan> make_plans(Instant now) const;
  [[nodiscard]] Supply supply_of(Instant now, const QueueRecord& record) const;
  void follow(Now now, const QueueRecord& record, const QueuePlan& plan);
  void launch(Now now, const QueueRecord& record, std::uint32_t nodes);
  void on_launched(Now now, const QueueRecord& record, pb::Allocation allocation,
                   const ProviderAnswer& answer);
  void give_back(Now now, pb::Allocation allocation, std::string why);
  void count_boot_failure(Now now, const QueueRecord& record, const pb::Allocation& allocation);
  [[nodiscard]] Duration pause_after_boot_failures(const QueueRecord& record) const;
  [[nodiscard]] bool is_protected(const QueueRecord& record) const;
  [[nodiscard]] bool is_overdue(Instant now, const pb::Allocation& allocation) const;

  // tracking.cpp: what providers and workers tell about allocations.
  void on_listed(Now now, const ProviderCall& call, const ProviderAnswer& answer, Instant began_at);
  void adopt(Now now, pb::Allocation allocation, const std::string& id);
  void on_alive(Now now, pb::Allocation allocation, const Sighting& sighting, Instant as_of);
  void on_dead(Now now, pb::Allocation allocation, const Sighting& sighting);
  void on_missing(Now now, pb::Allocation allocation, Instant as_of);
  void on_unheard_of(Now now, pb::Allocation allocation);
  void close(Now now, pb::Allocation allocation, bool may_be_to_blame);
  void on_worker(Now now, WorkerId worker);
  void review_crew(Now now, pb::Allocation allocation);
  void judge_yield(Now now, const QueueRecord& record, const Crew& crew);
  [[nodiscard]] const pb::Allocation* allocation_of(WorkerId worker) const;
  [[nodiscard]] Crew crew_of(const pb::Allocation& allocation) const;
  [[nodiscard]] bool is_any_in_contact(const Crew& crew) const;

  // orders.cpp: what users ask for.
  Result<> start_trial(Now now, Asker asker, const pb::QueueSpec& spec);
  Result<pb::FleetReply> carry_out(Now now, const pb::FleetRequest& request);
  Result<QueueId> add(Now now, const pb::QueueSpec& spec);
  Result<> change(Now now, const QueueRecord& record, const pb::FleetRequest& request);

  // status.cpp: why a queue is or is not submitting.
  [[nodiscard]] pb::QueueInfo describe(Now now, const QueueRecord& record,
                                       const QueuePlan& plan) const;
  [[nodiscard]] std::string explain(Instant now, const QueueRecord& record,
                                    const QueuePlan& plan) const;
  [[nodiscard]] bool is_in_trouble(Instant now, const QueueRecord& record,
                                   const QueuePlan& plan) const;
  [[nodiscard]] std::string explain_hold(Instant now, const QueueRecord& record) const;
  [[nodiscard]] std::string first_waiting(const QueueRecord& record) const;

  [[nodiscard]] const QueueRecord& record_of(const pb::Allocation& allocation) const {
    return state_.queues().all().at(QueueId{allocation.queue()});
  }

  const State& state_;
  Owner& owner_;
  const Tuning tuning_;
  const std::string directory_;
  Random random_;
  Crews crews_{state_};
  std::map<QueueId, Desk> desks_;
  std::set<WorkerId> worker_news_;
  std::uint64_t tasks_seen_ = 0;
  Deadline plan_at_;
  Deadline call_at_;
  bool is_winding_down_ = false;
};

}  // namespace towline::core
