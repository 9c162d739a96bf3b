#include "core/schedule/reasons.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/fleet/spec.hpp"
#include "core/model/resources.hpp"
#include "core/schedule/card_reasons.hpp"

namespace towline::core {
namespace {

constexpr std::uint32_t kMostLotsSearched = 1000;

bool is_any_open(const Seats& seats) {
  return std::ranges::any_of(seats, [](const auto& entry) { return entry.second.is_open; });
}

bool is_runnable(Instant now, const Shape& shape, const Variant& variant, const Seats& seats) {
  return are_enough(seats, variant,
                    [&](const Seat& seat) { return seat.is_able(shape, variant, now); });
}

std::string shortfall(Instant now, const Shape& shape, const Seats& seats, const Shapes& shapes) {
  const Variant& variant = shape.variants.front();
  for (const Need& need : variant.needs) {
    Amount most = 0;
    for (const auto& [id, seat] : seats) {
      if (seat.is_open) most = std::max(most, amount_in(seat.worker->stock, need.resource));
    }
    const std::string& name = shapes.name_of(need.resource);
    if (most == 0) return fmt::format("{}, and no connected worker has any", name);
    if (most >= need.amount) continue;
    if (name == kMemory) {
      return fmt::format("{} of memory, and no connected worker has more than {}",
                         format_memory(need.amount / kUnit * limits::kMiB),
                         format_memory(most / kUnit * limits::kMiB));
    }
    return fmt::format("{} {}, and no connected worker has more than {}",
                       format_amount(need.amount), name, format_amount(most));
  }
  for (const auto& [id, seat] : seats) {
    const Cards& cards = seat.worker->config.cards();
    if (!shape.wants_cards() || !seat.is_open || cards.empty()) continue;
    if (const auto sets = candidates_for(cards, shape.terms); !sets) {
      return fmt::format("{}, and on {} {}", describe_cards(shape.terms),
                         seat.worker->config.hostname(), sets.error().message);
    }
  }
  if (is_runnable(now, {.is_plain = true}, variant, seats)) {
    return "more than the connected workers understand; restart them with this version of Towline";
  }
  if (is_runnable(now, {.is_plain = true}, {variant.needs, variant.nodes}, seats)) {
    return fmt::format("{}, and no connected worker that could run it has that long left",
                       format_duration(variant.min_time));
  }
  if (variant.nodes == 0) return "resources that no single connected worker has all of";
  const bool is_any_apart = std::ranges::any_of(
      seats, [](const auto& entry) { return entry.second.worker->config.no_shared_disk(); });
  const bool is_any_cordoned =
      std::ranges::any_of(seats, [](const auto& entry) { return entry.second.has_cordon; });
  return fmt::format("{}, and no group has that many connected workers{}{}",
                     counted(variant.nodes, "node"),
                     is_any_apart ? ", not counting those with --no-shared-disk" : "",
                     is_any_cordoned ? "; one with a cordoned card does not count" : "");
}

const Lot* first_ready_lot(const Job& job) {
  std::uint32_t searched = 0;
  for (std::uint32_t number = job.submits(); number-- > 0;) {
    for (const Lot& lot : job.submit(number).lots) {
      if (!lot.ready.empty()) return &lot;
      if (++searched == kMostLotsSearched) return nullptr;
    }
  }
  return nullptr;
}

bool can_any_run(Instant now, const Shape& shape, const Seats& seats) {
  return std::ranges::any_of(
      shape.variants, [&](const Variant& each) { return is_runnable(now, shape, each, seats); });
}

// The first queue that could get workers for such a task, or else why the first of all could not.
struct QueueVerdict {
  QueueVerdict(const Shape& shape, const State& state) {
    for (const auto& [id, record] : state.queues().all()) {
      if (!record.is_listed()) continue;
      const auto why = prospect_of(record, state.shapes()).objection(shape, state.shapes());
      if (!why) {
        able = id;
        return;
      }
      if (!objection) {
        objection =
            fmt::format("allocation queue {} gets no worker for a task that {}", raw(id), *why);
      }
    }
  }

  std::optional<QueueId> able;
  std::optional<std::string> objection;
};

// If there would be enough workers with those that are benched.
std::optional<Reason> why_benched(Instant now, const Shape& shape, const Seats& seats) {
  const WorkerRecord* benched = nullptr;
  for (const Variant& variant : shape.variants) {
    const auto is_at_work = [&](const Seat& seat) {
      if (!seat.is_able(shape, variant, now)) return false;
      if (seat.worker->is_benched() && benched == nullptr) benched = seat.worker;
      return !seat.worker->is_benched();
    };
    if (are_enough(seats, variant, is_at_work)) return std::nullopt;
  }
  if (benched == nullptr) return std::nullopt;
  return Reason{
      "benched",
      fmt::format("worker {0} is benched, because {1}; `towline worker unbench {0}` ends that",
                  raw(benched->id), benched->bench.why())};
}

// If a worker that could run it is there, but takes no tasks.
std::optional<Reason> why_closed(Instant now, const Shape& shape, const Seats& seats,
                                 const State& state) {
  for (const auto& [id, worker] : state.workers()) {
    const Seat* seat = find_in(seats, id);
    if (seat != nullptr && seat->is_open) continue;
    if (shape.is_multi_node() || !Seat{.worker = &worker}.could_run(shape, now)) continue;
    if (worker.dismissed_as) {
      return Reason{"no_worker", fmt::format("worker {} takes no more tasks; start another with "
                                             "`towline worker start`",
                                             raw(id))};
    }
    return Reason{"contact", fmt::format("worker {} is out of contact, or leaving", raw(id))};
  }
  return std::nullopt;
}

}  // namespace

QueueId first_able_queue(const Shape& shape, const State& state) {
  return QueueVerdict{shape, state}.able.value_or(QueueId{});
}

std::string describe_obstacle(const Seat& seat) {
  return fmt::format("worker {} has no room for more tasks: {}", raw(seat.worker->id),
                     seat.obstacle);
}

std::optional<std::string> why_never(Instant now, const Shape& shape, const Seats& seats,
                                     const State& state) {
  if (can_any_run(now, shape, seats)) return std::nullopt;
  const QueueVerdict queues{shape, state};
  if (queues.able) return std::nullopt;
  if (!is_any_open(seats)) return queues.objection;
  return fmt::format("{} asks for {}{}",
                     shape.variants.size() > 1 ? "no variant fits: the first" : "each task",
                     shortfall(now, shape, seats, state.shapes()),
                     queues.objection ? "; " + *queues.objection : "");
}

Reason why_hosted(WorkerId host, TaskId task) {
  return {"contact",
          fmt::format("worker {} has yet to say that task {}'s last attempt is gone there",
                      raw(host), raw(task))};
}

std::optional<Reason> why_shut(const Job& job) {
  constexpr int kMostAwaitedNamed = 8;
  const auto& awaited = job.gate.awaited();
  if (job.gate.is_held()) {
    return Reason{"held",
                  fmt::format("the job is held; `towline job release {}` ends that", raw(job.id))};
  }
  if (awaited.empty()) return std::nullopt;
  const int named = std::min(awaited.size(), kMostAwaitedNamed);
  return Reason{"after", fmt::format("the job comes after job{} {}{}", named > 1 ? "s" : "",
                                     fmt::join(awaited.begin(), awaited.begin() + named, ", "),
                                     named < awaited.size() ? " and more" : "")};
}

std::optional<Reason> why_unservable(Instant now, JobId job, const Shape& shape, const Board& board,
                                     const State& state) {
  const Seats& seats = board.seats;
  if (auto why = why_terms_wait(now, job, shape, board, state)) {
    return Reason{board.hours.is_shut(shape) ? "window" : "cards", *std::move(why)};
  }
  std::optional<Reason> why;
  if (can_any_run(now, shape, seats)) {
    why = why_benched(now, shape, seats);
    if (why) why->queue = first_able_queue(shape, state);
    return why;
  }
  if (const QueueId queue = first_able_queue(shape, state); queue != QueueId{}) {
    return Reason{"queue",
                  fmt::format("its workers are to come from allocation queue {0}; see `towline "
                              "alloc info {0}`",
                              raw(queue)),
                  queue};
  }
  if (why = why_closed(now, shape, seats, state); why) return why;
  if (auto never = why_never(now, shape, seats, state)) {
    return Reason{"too_large", *std::move(never)};
  }
  return Reason{"no_worker", "no worker is connected; start one with `towline worker start`"};
}

std::optional<std::string> why_waiting(Instant now, const Job& job, const Board& board,
                                       const State& state) {
  const Seats& seats = board.seats;
  if (job.unfinished() == 0) return std::nullopt;
  const Lot* lot = first_ready_lot(job);
  for (const auto& [id, seat] : seats) {
    if (seat.obstacle.empty()) continue;
    const auto is_ours = [&](const Use& use) { return lot != nullptr && use.shape == lot->shape; };
    if (job.holders.contains(id) || std::ranges::any_of(seat.refused, is_ours)) {
      return describe_obstacle(seat);
    }
  }
  if (job.unfinished() > job.count(pb::WAITING)) return std::nullopt;
  if (const auto why = why_shut(job)) return why->text;
  if (lot == nullptr && !job.reruns.empty()) return "its tasks rest before they run again";
  if (const auto why =
          lot != nullptr ? why_unservable(now, job.id, *lot->shape, board, state) : std::nullopt) {
    return why->text;
  }
  const bool is_any_held_back = std::ranges::any_of(seats, [](const auto& entry) {
    const WorkerRecord& worker = *entry.second.worker;
    return entry.second.is_open && worker.is_idle() && worker.config.min_utilization() > 0;
  });
  return is_any_held_back
             ? "the workers are busy, or wait for tasks to fill their --min-utilization"
             : "the workers are busy with other jobs";
}

}  // namespace towline::core
