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
  Planner(const State& state, const std::vector<Seat>& seats, const Paces& paces)
      : state_(state), paces_(paces) {
    for (const bool is_congested : {false, true}) {
      for (const Seat& seat : seats) {
        if (seat.is_congested != is_congested) continue;
        seats_.push_back({seat});
        parked_jobs_.insert(seat.parked_jobs.begin(), seat.parked_jobs.end());
      }
    }
  }

  // False if the job is blocked, and with it all those behind it in its class.
  bool place(const Job& job) {
    if (parked_jobs_.contains(job.id)) return true;
    std::uint64_t left = job.tasks.count(pb::WAITING);
    for (PlannedSeat& seat : seats_) {
      if (!seat.reserved) left -= fill(seat, job, left, 0);
    }
    const std::uint64_t ahead = paces_.ahead_per_slot(job.id);
    for (PlannedSeat& seat : seats_) {
      if (ahead > 0 && !seat.contested && !seat.is_congested) left -= fill(seat, job, left, ahead);
    }
    if (left > 0) block(job, left);
    return left == 0;
  }

  [[nodiscard]] bool has_budget() const { return budget_ > 0; }
  Plan finish() && { return {std::move(placements_), !has_budget()}; }

 private:
  struct PlannedSeat : Seat {
    bool contested = false;  // A blocked job could use it, so nothing may queue there.
    bool reserved = false;   // It is being emptied for a blocked job.
    JobId last_placed{};
  };

  std::uint64_t fill(PlannedSeat& seat, const Job& job, std::uint64_t wanted, std::uint64_t ahead) {
    const std::uint64_t cpus = cpus_taken(job.spec.task(), seat.cpus);
    const std::uint64_t queue_length = std::min(seat.cpus / cpus * ahead, kMostAheadPerWorker);
    const std::uint64_t capacity = seat.cpus + (queue_length * cpus);
    const std::uint64_t room = capacity > seat.load ? (capacity - seat.load) / cpus : 0;
    const std::uint64_t tasks = std::min({wanted, room, budget_});
    if (tasks > 0) seat.last_placed = job.id;
    if (tasks > 0) placements_.push_back({seat.worker, job.id, tasks});
    seat.load += tasks * cpus;
    budget_ -= tasks;
    return tasks;
  }

  // Empties a worker for each task that is left, those nearest to having room first. Where the job
  // has a task already there is no need: its end frees just the room for the next.
  void block(const Job& job, std::uint64_t left) {
    std::vector<std::pair<std::uint64_t, PlannedSeat*>> by_missing_cpus;
    for (PlannedSeat& seat : seats_) {
      const std::uint64_t cpus = cpus_taken(job.spec.task(), seat.cpus);
      if (cpus > seat.cpus || seat.reserved) continue;
      seat.contested = true;
      if (cpus == 1 || seat.last_placed == job.id) continue;
      const WorkerRecord* worker = find_in(state_.workers(), seat.worker);
      if (worker != nullptr && worker->holds_any_of(job.id)) continue;
      by_missing_cpus.emplace_back(std::max<std::uint64_t>(seat.load + cpus, seat.cpus) - seat.cpus,
                                   &seat);
    }
    std::ranges::sort(by_missing_cpus);
    by_missing_cpus.resize(std::min<std::uint64_t>(by_missing_cpus.size(), left));
    for (const auto& [missing, seat] : by_missing_cpus) seat->reserved = true;
  }

  const State& state_;
  const Paces& paces_;
  std::vector<PlannedSeat> seats_;
  std::set<JobId> parked_jobs_;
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

// The cost follows the number of classes and of jobs placed, however many wait.
Plan plan(const State& state, const std::vector<Seat>& seats, const Paces& paces) {
  std::map<Rank, const std::set<Rank>*> heads;
  for (const auto& [cpus, jobs] : state.ready()) heads[*jobs.begin()] = &jobs;

  Planner planner{state, seats, paces};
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
