// One round of planning: what a few workers should get. It changes nothing, so it can be repeated.
//
// It goes down the priorities. At each, the most overdue shape goes first, then multi-node tasks,
// and then the packer fills the rest. What is still waiting then holds the room that it will need,
// and the next priority gets what is left. Requests for cards have a round of their own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/schedule/hours.hpp"
#include "core/schedule/paces.hpp"
#include "core/schedule/reservations.hpp"
#include "core/schedule/spot.hpp"

namespace towline::core {

// The first ready tasks of a lot go to a worker.
struct Placement {
  WorkerId worker{};
  LotKey lot;
  std::uint64_t tasks = 0;
  Use use;
  bool is_ahead = false;
  std::uint32_t slots = 0;              // For those: how many like them are running there.
  std::vector<WorkerId> other_workers;  // Of a multi-node task.
  CardSet cards;
};

// What the planner remembers between rounds.
struct Board {
  Seats seats;
  Amounts stock;  // Of all open seats.
  Reservations reservations;
  Paces paces;
  Hours hours;
  std::set<JobId> unread_jobs;    // Their reader is behind, so no more of their tasks should start.
  std::set<JobId> absent_leases;  // Who asked for them does not answer.
  // How many times over the busy workers have been filled: a clock that runs at the tasks' pace.
  double turnover = 0;
  std::map<ShapeId, double> last_served;    // By that clock.
  std::map<ShapeId, double> holding_since;  // Likewise, if it has held room since then.
};

// What one round is about. Its seats must have no reservations on the board.
struct Window {
  std::vector<WorkerId> workers;
  std::set<JobId> passed_over;
  std::set<std::pair<WorkerId, BucketKey>> barred;
};

class Round {
 public:
  struct Result {
    std::vector<Placement> placements;
    std::vector<Reservation> reservations;
    std::set<WorkerId> underused;  // They got tasks, but too few for their --min-utilization.
    bool is_cut_short = false;     // To keep the step short.
  };

  Round(Instant now, const ReadyQueue& ready, const Board& board, const Window& window);
  Result play() &&;

 private:
  using Buckets = decltype(ReadyQueue::Line::buckets);

  // The tasks of one bucket that have no place yet.
  struct Demand {
    const ReadyQueue::Line* line = nullptr;
    Buckets::const_iterator bucket;
    std::map<LotKey, const Lot*>::const_iterator lot;  // The oldest that has any left.
    std::uint64_t taken_from_lot = 0;
    std::uint64_t left = 0;

    [[nodiscard]] const Shape& shape() const { return *line->shape; }
    [[nodiscard]] std::int32_t priority() const { return bucket->first; }
    [[nodiscard]] BucketKey key() const { return {shape().id, priority()}; }
    [[nodiscard]] Use use(std::uint32_t variant) const {
      return {line->shape, variant, priority()};
    }
  };

  // round.cpp: the order of things, and tasks for one worker.
  [[nodiscard]] std::optional<Demand> demand_from(const ReadyQueue::Line& line,
                                                  Buckets::const_iterator bucket) const;
  void skip_passed_over(Demand& demand) const;
  void serve(std::vector<Demand>& level, bool has_lower);
  void serve_overdue(std::vector<Demand>& level);
  void pack_onto_spots(std::vector<Demand>& level);
  void send_ahead(Demand& demand);
  [[nodiscard]] std::uint64_t widening(const Demand& demand, double patience) const;
  void hold_for(const Demand& demand, std::uint64_t tasks, bool is_overdue);
  void start(Demand& demand, Spot& spot, std::uint32_t variant, std::uint64_t tasks);
  std::uint64_t place(Demand& demand, Placement placement);
  [[nodiscard]] bool accepts(const Spot& spot, const Demand& demand, std::uint32_t variant) const;
  [[nodiscard]] bool could_run(const Seat& seat, const Demand& demand) const;
  [[nodiscard]] bool is_in_play(const Spot& spot) const;

  // gangs.cpp: multi-node tasks, which look at all seats and not only at the window.
  struct Gang {
    double load = 0;
    std::uint32_t variant = 0;
    std::vector<WorkerId> workers;
  };
  using Loads = std::vector<std::pair<double, const Seat*>>;

  void start_gangs(Demand& demand);
  void hold_gangs(const Demand& demand, std::uint64_t tasks, std::uint64_t widening);
  [[nodiscard]] std::vector<Gang> form_gangs(const Demand& demand, const Loads& seats) const;
  [[nodiscard]] bool suits(const Seat& seat, const Demand& demand, std::uint32_t variant) const;
  const Loads& seats_by_load();
  bool take_whole(WorkerId worker);
  Spot* spot_of(WorkerId worker);

  Instant now_;
  const ReadyQueue& ready_;
  const Board& board_;
  const Window& window_;
  std::vector<Spot> spots_;
  bool do_all_need_cpus_ = true;
  std::vector<Demand> blocked_;  // Of higher priorities, for one worker.
  std::set<WorkerId> taken_whole_;
  std::optional<Loads> seats_by_load_;
  int gang_searches_ = 0;
  std::uint64_t budget_;
  Result result_;
};

}  // namespace towline::core
