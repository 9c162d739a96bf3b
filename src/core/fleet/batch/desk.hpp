// The desk of a Slurm or PBS queue. It submits allocations, keeps track of each until the manager
// has let go of it, and cancels what nobody needs.
//
// Intent is on disk before a call is made. So after a crash or a lost reply, an allocation is
// sought by its token, and no other is asked for until it has been found or cannot turn up any
// more.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "core/fleet/desk.hpp"
#include "core/fleet/provider.hpp"

namespace towline::core {

class BatchDesk final : public Desk {
 public:
  BatchDesk(Instant now, Office& office, const QueueRecord& record);

  void on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer);

  void start_trial(Now now) override { launch(now, record_.limits().max_workers_per_alloc()); }
  [[nodiscard]] Supply supply(Instant now) const override;
  void follow(Now now, const QueuePlan& plan) override;
  void make_calls(Now now) override;
  void on_worker(Now now, WorkerId worker, const pb::Allocation& allocation) override;
  // The old limits may be what was refused.
  void on_edited(Instant now) override { line(Kind::launch).not_before = now; }
  void on_resumed(Now now) override;
  void wind_down(Now now) override;
  [[nodiscard]] bool is_clear() const override;
  [[nodiscard]] bool is_busy() const override;
  [[nodiscard]] std::vector<std::string> leftovers() const override;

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

  // The calls of one kind.
  struct Line {
    Deadline busy_since;
    std::uint32_t failures = 0;
    Instant not_before;
  };

  // desk.cpp: calls and time.
  Line& line(Kind kind) { return lines_.at(raw(kind)); }
  [[nodiscard]] const Line& line(Kind kind) const { return lines_.at(raw(kind)); }
  void call(Instant now, Kind kind, std::vector<pb::Allocation> about);
  void cancel_unwanted(Instant now);
  void on_canceled(Now now, const ProviderAnswer& answer);
  void poll_soon(Instant now);
  using Desk::update;
  void update(Now now, const pb::Allocation& allocation);
  Track& track_of(const pb::Allocation& allocation) { return tracks_.at(allocation.number()); }

  // scaling.cpp: asking for allocations, and giving them up.
  void launch(Now now, std::uint32_t nodes);
  void on_launched(Now now, pb::Allocation allocation, const ProviderAnswer& answer);
  void give_back(Now now, pb::Allocation allocation, std::string why);
  void count_boot_failure(Now now, const pb::Allocation& allocation);
  [[nodiscard]] Duration pause_after_boot_failures() const;
  [[nodiscard]] bool is_protected() const;
  [[nodiscard]] bool is_overdue(Instant now, const pb::Allocation& allocation) const;

  // tracking.cpp: what the manager and workers tell about allocations.
  void on_listed(Now now, const ProviderCall& call, const ProviderAnswer& answer, Instant began_at);
  void adopt(Now now, pb::Allocation allocation, const std::string& id);
  void on_alive(Now now, pb::Allocation allocation, const Sighting& sighting, Instant as_of);
  void on_dead(Now now, pb::Allocation allocation, const Sighting& sighting);
  void on_missing(Now now, pb::Allocation allocation, Instant as_of);
  void on_unheard_of(Now now, pb::Allocation allocation);
  void close(Now now, pb::Allocation allocation, bool may_be_to_blame);
  void review_crew(Now now, pb::Allocation allocation);

  // status.cpp: why the queue is or is not submitting.
  void explain(Now now, const QueuePlan& plan, pb::QueueInfo& info) const override;
  [[nodiscard]] std::string status(Instant now, const QueuePlan& plan) const;
  [[nodiscard]] bool is_in_trouble(Instant now, const QueuePlan& plan) const;
  [[nodiscard]] std::string explain_hold(Instant now) const;
  [[nodiscard]] std::string first_waiting() const;

  std::map<std::uint32_t, Track> tracks_;
  std::array<Line, 3> lines_;
  Deadline poll_at_;
  Duration poll_gap_{};
};

}  // namespace towline::core
