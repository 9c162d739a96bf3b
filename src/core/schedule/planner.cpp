#include "core/schedule/planner.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

// How much work a worker should have queued: several syncs' worth, even on a network file system.
constexpr Duration kHorizon = 100ms;
constexpr std::uint64_t kMostAheadPerSlot = 256;
constexpr std::uint64_t kMostAheadPerWorker = 4096;
constexpr std::uint64_t kMostTasksPerPlan = 10'000;

bool is_out_on_workers(const Job& job) {
  return job.tasks.count(pb::ASSIGNED) + job.tasks.count(pb::RUNNING) > 0;
}

class Planner {
 public:
  Planner(const std::vector<Seat>& seats, const Paces& paces) : paces_(paces) {
    for (const Seat& seat : seats) seats_.push_back({seat});
  }

  // True if all the job's waiting tasks were placed.
  bool place(const Job& job) {
    const std::uint64_t waiting = job.tasks.count(pb::WAITING);
    std::uint64_t left = waiting;
    for (PlannedSeat& seat : seats_) {
      if (!seat.reserved) left -= fill(seat, job, left, 0);
    }
    const std::uint64_t ahead = paces_.ahead_per_slot(job.id);
    for (PlannedSeat& seat : seats_) {
      if (ahead > 0 && !seat.contested && !seat.is_congested) left -= fill(seat, job, left, ahead);
    }
    if (left > 0) block(job, left == waiting && !is_out_on_workers(job));
    return left == 0;
  }

  [[nodiscard]] bool has_budget() const { return budget_ > 0; }
  Plan finish() && { return {std::move(placements_), !has_budget()}; }

 private:
  struct PlannedSeat : Seat {
    bool contested = false;  // A blocked job could use it, so nothing may queue there.
    bool reserved = false;   // It is being emptied for a job that would otherwise starve.
  };

  std::uint64_t fill(PlannedSeat& seat, const Job& job, std::uint64_t wanted, std::uint64_t ahead) {
    const std::uint64_t cpus = cpus_taken(job.spec.task(), seat.cpus);
    const std::uint64_t queue_length = std::min(seat.cpus / cpus * ahead, kMostAheadPerWorker);
    const std::uint64_t capacity = seat.cpus + (queue_length * cpus);
    const std::uint64_t room = capacity > seat.load ? (capacity - seat.load) / cpus : 0;
    const std::uint64_t tasks = std::min({wanted, room, budget_});
    if (tasks > 0) placements_.push_back({seat.worker, job.id, tasks});
    seat.load += tasks * cpus;
    budget_ -= tasks;
    return tasks;
  }

  // A job with tasks out needs no reservation: each that ends frees just the room for the next.
  void block(const Job& job, bool is_starving) {
    PlannedSeat* nearest = nullptr;
    std::uint64_t least_missing = UINT64_MAX;
    for (PlannedSeat& seat : seats_) {
      const std::uint64_t cpus = cpus_taken(job.spec.task(), seat.cpus);
      if (cpus > seat.cpus || seat.reserved) continue;
      seat.contested = true;
      const std::uint64_t missing =
          std::max<std::uint64_t>(seat.load + cpus, seat.cpus) - seat.cpus;
      if (missing < least_missing) {
        least_missing = missing;
        nearest = &seat;
      }
    }
    if (is_starving && nearest != nullptr) nearest->reserved = true;
  }

  const Paces& paces_;
  std::vector<PlannedSeat> seats_;
  std::vector<Placement> placements_;
  std::uint64_t budget_ = kMostTasksPerPlan;
};

}  // namespace

// One slow task counts at once and in full, since too long a queue does more harm than too short.
void Paces::observe(JobId job, Duration ran_for) {
  Duration& typical = typical_[job];
  typical = ran_for > kHorizon || typical == 0s ? ran_for : ((typical * 7) + ran_for) / 8;
}

std::uint64_t Paces::ahead_per_slot(JobId job) const {
  const Duration* typical = find_in(typical_, job);
  if (typical == nullptr) return 0;
  const auto in_horizon = static_cast<std::uint64_t>(kHorizon / std::max<Duration>(*typical, 1us));
  return std::min(in_horizon, kMostAheadPerSlot);
}

// Once a job is blocked, so are those behind it in its class. So the cost follows the number of
// classes and of jobs placed, however many wait.
Plan plan(const State& state, const std::vector<Seat>& seats, const Paces& paces) {
  std::map<Rank, const std::set<Rank>*> heads;
  for (const auto& [cpus, jobs] : state.ready()) heads[*jobs.begin()] = &jobs;

  Planner planner{seats, paces};
  while (!heads.empty() && planner.has_budget()) {
    const auto [rank, jobs] = *heads.begin();
    heads.erase(heads.begin());
    if (!planner.place(state.jobs().at(rank.job))) continue;
    if (const auto next = jobs->upper_bound(rank); next != jobs->end()) heads[*next] = jobs;
  }
  return std::move(planner).finish();
}

std::optional<std::string> why_waiting(const Job& job, const std::vector<Seat>& seats) {
  if (job.has_ended() || is_out_on_workers(job)) return std::nullopt;
  if (seats.empty()) return "no worker is connected; start one with `towline worker start`";
  const std::uint32_t most = std::ranges::max(seats, {}, &Seat::cpus).cpus;
  if (job.spec.task().cpus() > most) {
    return fmt::format("each task asks for {} cpus, and no connected worker has more than {}",
                       job.spec.task().cpus(), most);
  }
  return "the workers are busy with other jobs";
}

}  // namespace towline::core
