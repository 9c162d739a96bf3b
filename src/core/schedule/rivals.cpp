// Why tasks wait although there are workers that could run them.
#include <algorithm>

#include "core/schedule/card_reasons.hpp"
#include "core/schedule/reasons.hpp"

namespace towline::core {
namespace {

using AbleSeats = std::vector<const Seat*>;

std::optional<Reason> why_held_back(JobId job, const Lot& lot, const AbleSeats& able,
                                    const Board& board) {
  for (const Seat* seat : able) {
    if (board.unread_jobs.contains(job) || seat->parked_jobs().contains(job)) {
      return Reason{"output", "the output of earlier tasks has yet to be read or written"};
    }
    const auto is_ours = [&](const Use& use) { return use.shape == lot.shape; };
    if (std::ranges::none_of(seat->refused, is_ours)) continue;
    if (!seat->obstacle.empty()) return Reason{"no_room", describe_obstacle(*seat)};
    if (!seat->worker->is_idle()) continue;
    return Reason{"no_room",
                  fmt::format("worker {} has just given such a task back, and is asked again soon",
                              raw(seat->worker->id))};
  }
  return std::nullopt;
}

std::optional<Reason> why_outranked(Instant now, const Lot& lot, const AbleSeats& able,
                                    const Board& board, const State& state) {
  for (const auto& [id, line] : state.ready().lines()) {
    const auto& [priority, bucket] = *line.buckets.begin();
    const Shape& rival = *line.shape;
    if (priority <= lot.priority || board.hours.is_shut(rival) || rival.is_lease() ||
        std::ranges::none_of(able, [&](const Seat* seat) { return seat->could_run(rival, now); })) {
      continue;
    }
    return Reason{"priority", fmt::format("tasks of {} go first, with priority {} over {}",
                                          call_job(state, bucket.lots.begin()->first.job), priority,
                                          lot.priority)};
  }
  return std::nullopt;
}

std::string describe_load(const AbleSeats& able, const State& state) {
  constexpr std::size_t kMostJobsNamed = 3;
  std::set<JobId> jobs;
  for (const Seat* seat : able) {
    for (const JobId job : seat->worker->held.jobs()) {
      if (jobs.size() <= kMostJobsNamed) jobs.insert(job);
    }
  }
  std::string text =
      able.size() == 1
          ? fmt::format("worker {} is busy", raw(able.front()->worker->id))
          : fmt::format("the {} workers that could run such a task are busy", able.size());
  for (std::size_t named = 0; const JobId job : jobs) {
    if (named == kMostJobsNamed) return text + " and more";
    text += (named++ == 0 ? " with " : ", ") + call_job(state, job);
  }
  return text;
}

}  // namespace

std::optional<Reason> why_unplaced(Instant now, JobId job, const Lot& lot, const Board& board,
                                   const State& state) {
  const Shape& shape = *lot.shape;
  AbleSeats able;
  for (const auto& [id, seat] : board.seats) {
    if (seat.is_open && seat.could_run(shape, now)) able.push_back(&seat);
  }
  if (auto why = why_held_back(job, lot, able, board)) return why;
  if (auto why = why_outranked(now, lot, able, board, state)) return why;
  const bool are_enough_idle = std::ranges::any_of(shape.variants, [&](const Variant& variant) {
    return are_enough(board.seats, variant, [&](const Seat& seat) {
      return seat.worker->is_idle() && seat.could_run(shape, variant, now);
    });
  });
  if (!are_enough_idle) {
    const auto shunned = board.seats.find(shape.shuns);
    if (shunned != board.seats.end() && !shunned->second.tolerated.contains(shape.id)) {
      return Reason{"other_worker",
                    fmt::format("the last attempt failed on worker {}, so another is "
                                "preferred",
                                raw(shape.shuns))};
    }
    return Reason{"busy", describe_load(able, state), first_able_queue(shape, state)};
  }
  for (const Seat* seat : able) {
    const WorkerRecord& worker = *seat->worker;
    if (!worker.is_idle()) continue;
    if (board.reservations.has_any(worker.id) ||
        std::ranges::any_of(seat->kept.amounts, [](Amount kept) { return kept > 0; })) {
      return Reason{"priority", fmt::format("worker {} is kept for what has a better claim on it",
                                            raw(worker.id))};
    }
    if (worker.config.min_utilization() > 0) {
      return Reason{"min_utilization",
                    fmt::format("worker {} waits for enough tasks to fill its --min-utilization",
                                raw(worker.id))};
    }
  }
  return std::nullopt;
}

}  // namespace towline::core
