// Decides which worker gets which tasks, a little at a time.
//
// It looks only at workers for which something has changed, and at all of them when new kinds of
// work arrive. It takes them a few at a time and in order of id, so that spare workers stay idle.
// docs/scheduling.md gives the rules as users see them.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "base/agenda.hpp"
#include "core/model/state.hpp"
#include "core/schedule/card_round.hpp"
#include "core/schedule/shuns.hpp"

namespace towline::core {

// The fact that carries a placement out.
pb::Fact assignment_of(const Placement& placement, const State& state);

class Planner {
 public:
  explicit Planner(const State& state) : state_(state) {}

  // On each registration. The seat starts out closed.
  void add(WorkerId worker, Deadline ends_at);
  // Before its leaving is applied to the state.
  void remove(WorkerId worker);
  void set_open(WorkerId worker, bool is_open);

  // Before the report is applied to the state.
  // Whether a task that has never started there is to try another worker before it fails.
  bool moves_on(Instant now, WorkerId worker, const pb::Progress& result);
  void on_report(Instant now, WorkerId worker, const pb::Fact::Reported& report);
  void on_parked(WorkerId worker, const Attempt& attempt);
  void on_obstacle(WorkerId worker, std::string obstacle);
  void on_relieved(WorkerId worker);
  void on_settled(JobId job);
  void on_cards(WorkerId worker, pb::CardStates states);
  void on_cordons();
  // It has been benched, or is back.
  void on_bench(WorkerId worker);
  // A job has been held or edited, so what was kept for it may be needless.
  void on_steered();
  void set_absent(JobId lease, bool is_absent);
  // Before plan(), and before reasons are asked for.
  void on_clock(Now now);

  struct Step {
    std::vector<Placement> placements;  // To be applied in order, before the next call.
    std::vector<Drain> drains;
    std::vector<WorkerId> with_other_cards_kept;
    double effort = 0;  // A step of the server can afford about 1.
  };
  Step plan(Instant now);
  // When plan() has something to do.
  [[nodiscard]] Deadline next_deadline() const;
  // Whether something has changed that plan() has yet to look at.
  [[nodiscard]] bool has_news() const;

  [[nodiscard]] Quarantine& quarantine() { return quarantine_; }
  [[nodiscard]] const Quarantine& quarantine() const { return quarantine_; }
  [[nodiscard]] const Seats& seats() const { return board_.seats; }
  [[nodiscard]] const Hours& hours() const { return board_.hours; }
  [[nodiscard]] const Board& board() const { return board_; }
  [[nodiscard]] bool is_reserved(WorkerId worker) const {
    return board_.reservations.has_any(worker);
  }

 private:
  void unseat(WorkerId worker);
  void take_news(Instant now);
  [[nodiscard]] bool are_cards_due(Instant now) const;
  Step plan_cards(Instant now);
  Window next_window();
  Round::Result play(Instant now, Window& window, double& effort);
  void tidy(Seat& seat);
  void remember(Instant now, const Placement& placement);
  [[nodiscard]] bool is_relayed(JobId id) const;
  void find_unread_jobs();

  const State& state_;
  Board board_;
  Quarantine quarantine_{state_};
  Shuns shuns_;
  std::set<WorkerId> due_;       // In this pass.
  std::set<WorkerId> due_next_;  // Kept apart, so that low ids cannot keep a pass from ending.
  bool are_all_due_next_ = false;
  bool may_reservations_be_outdated_ = false;
  std::set<WorkerId> underused_;  // They wait for enough tasks.
  std::set<WorkerId> busy_;
  Agenda<WorkerId> second_looks_;
  Agenda<WorkerId> refusals_;
  std::set<WorkerId> with_cards_;
  std::set<WorkerId> changed_cards_;
  Deadline cards_due_at_;
  std::uint64_t tasks_seen_by_cards_ = 0;
  bool did_any_want_cards_ = false;
  WallTime wall_;
  Instant rested_at_;
  std::uint64_t lots_seen_ = 0;
  std::uint64_t tasks_seen_ = 0;
};

}  // namespace towline::core
