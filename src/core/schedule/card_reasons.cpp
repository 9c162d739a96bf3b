#include "core/schedule/card_reasons.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kMostNamed = 4;

std::string listed(std::vector<std::string> parts, std::string_view separator) {
  if (parts.size() > kMostNamed) {
    parts[kMostNamed - 1] = fmt::format("{} more", parts.size() - kMostNamed + 1);
    parts.resize(kMostNamed);
  }
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string describe_holder(const State& state, const Holder& holder) {
  const std::string who = call_job(state, JobId{holder.attempt().job()});
  if (has_ended(holder)) {
    if (holder.pids().empty()) return fmt::format("what {} has left", who);
    return fmt::format("process {}, which {} has left behind", fmt::join(holder.pids(), " and "),
                       who);
  }
  const bool is_pinned = holder.is_pinned() && !holder.is_expected();
  return fmt::format("{} ({}{}{})", who, name_of(holder.rank()), is_pinned ? ", pinned" : "",
                     holder.phase() == Holder::DRAINING ? ", draining" : "");
}

// Empty if nothing keeps the job from the card.
std::string obstacle_on(const Seat& seat, std::uint32_t at, JobId job, const pb::Terms& terms,
                        const State& state) {
  const pb::Card& card = seat.worker->config.cards(static_cast<int>(at));
  const pb::CardState& now = seat.cards.value().cards(static_cast<int>(at));
  const pb::Cordon* cordon = state.cordon_on(*seat.worker, card);
  if (cordon != nullptr && terms.rank() != pb::Terms::HOLD) {
    return "is cordoned" + (cordon->reason().empty() ? "" : " (" + cordon->reason() + ")");
  }
  if (now.health() != pb::CardState::SOUND) {
    return fmt::format("is {} ({})",
                       now.health() == pb::CardState::LOST ? "lost" : "in an unknown state",
                       now.trouble());
  }
  if (fits(card, now, terms.memory())) {
    const JobId first = at < seat.awaited_by.size() ? seat.awaited_by[at] : JobId{};
    return first == JobId{} || first == job ? "" : "is kept for " + call_job(state, first);
  }
  std::vector<std::string> users;
  for (const Holder& holder : now.holders()) users.push_back(describe_holder(state, holder));
  if (now.foreign() > card.tolerance() || users.empty()) {
    for (const auto& each : now.strangers()) {
      users.push_back(fmt::format("foreign process {} ({})", each.pid(), each.name()));
    }
    if (now.strangers().empty()) users.emplace_back("foreign processes");
  }
  return "is used by " + listed(std::move(users), " and ");
}

std::string obstacles_on(const Seat& seat, JobId job, const Shape& shape, const State& state) {
  if (!seat.cards) return "its worker has not read its cards yet";
  if (seat.worker->gang_size() > 0 || seat.worker->guest) return "a multi-node task has its worker";
  std::vector<std::string> obstacles;
  const auto sets = candidates_for(seat.worker->config.cards(), shape.terms).value();
  std::uint32_t free = 0;
  for (const std::uint32_t at : sets.front()) {
    const std::string obstacle = obstacle_on(seat, at, job, shape.terms, state);
    const std::string& name = seat.worker->config.cards(static_cast<int>(at)).name();
    if (obstacle.empty()) ++free;
    if (!obstacle.empty()) obstacles.push_back(fmt::format("{} {}", name, obstacle));
  }
  if (free < shape.terms.count()) return listed(std::move(obstacles), "; ");
  return shape.is_lease() ? "its cards are being handed over"
                          : "its cards are free, and its cpus or other resources are not";
}

}  // namespace

std::string call_job(const State& state, JobId id) {
  const Job* job = find_in(state.jobs(), id);
  return fmt::format("{} {}", job != nullptr && job->is_lease() ? "lease" : "job", raw(id));
}

std::optional<std::string> why_never_leased(const Shape& lease, const State& state) {
  std::optional<std::string> why;
  for (const auto& [id, worker] : state.workers()) {
    if (machine_of(worker.config.pid_space()) != lease.machine) continue;
    const auto sets = candidates_for(worker.config.cards(), lease.terms);
    if (sets) return std::nullopt;
    if (why && worker.config.cards().empty()) continue;
    why = fmt::format("on {}, {}", worker.config.hostname(), sets.error().message);
    if (!worker.config.knows_terms()) {
      why = fmt::format("worker {} is too old for leases; restart it", raw(id));
    } else if (worker.config.cards().empty()) {
      *why +=
          "; `towline worker hwdetect` shows what is found, and `worker start --resource "
          "'gpus/nvidia=[0,1]'` declares some";
    }
  }
  return why;
}

std::optional<std::string> why_terms_wait(Instant now, JobId job, const Shape& shape,
                                          const Board& board, const State& state) {
  if (const auto opens_at = board.hours.opens_at(shape)) {
    return fmt::format("its window {} is shut until {}", describe(shape.terms.window()),
                       local_time(shape.terms.window(), *opens_at));
  }
  if (!shape.wants_cards()) return std::nullopt;
  if (board.absent_leases.contains(job)) {
    return "the command that asked for it is stopped, or out of contact";
  }
  std::optional<std::string> why;
  std::size_t others = 0;
  for (const auto& [id, seat] : board.seats) {
    if (!seat.is_open || !seat.could_run(shape, shape.variants.front(), now)) continue;
    if (why) {
      ++others;
      continue;
    }
    why = obstacles_on(seat, job, shape, state);
    if (!shape.is_lease()) why = fmt::format("on {}, {}", seat.worker->config.hostname(), *why);
  }
  if (why && others > 0) {
    *why += fmt::format("; it finds no room on {} either", counted(others, "other worker"));
  }
  if (why || !shape.is_lease()) return why;
  return "no worker with such cards is connected from this machine; `towline worker start` starts "
         "one";
}

}  // namespace towline::core
