#include "core/schedule/card_round.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kMostLotsPerShape = 256;
constexpr std::size_t kMostGrantsPerRound = 256;

// How many cards of that resource one such task would take, if it asks for GPUs as a resource.
std::uint64_t units_needed(const Shape& shape, const Shapes& shapes, std::string_view resource) {
  for (const Variant& variant : shape.variants) {
    for (const Need& need : variant.needs) {
      const std::string& name = shapes.name_of(need.resource);
      if (resource.empty() ? !is_gpu_resource(name) : name != resource) continue;
      return need.amount == 0 ? limits::kCards : (need.amount + kUnit - 1) / kUnit;
    }
  }
  return 0;
}

}  // namespace

CardRound::CardRound(Now now, const State& state, Board& board, const std::set<WorkerId>& workers)
    : now_(now), state_(state), board_(board) {
  for (const WorkerId worker : workers) {
    Seat& seat = board.seats.at(worker);
    for (pb::CardState& card : *seat.cards.value().mutable_cards()) {
      remove_holders(card, [&](const Holder& holder) {
        return holder.is_expected() && !seat.worker->holds(attempt_from(holder.attempt()));
      });
    }
    const bool is_taken = !seat.is_open || seat.worker->gang_size() > 0 || seat.worker->guest;
    (is_taken ? spoken_for_ : hosts_).emplace_back(seat, state);
    result_.steps += seat.worker->config.cards().size();
  }
}

CardRound::Result CardRound::play() && {
  std::set<ShapeId> hopeless;
  for (const Waiter& waiter : line_up()) {
    if (hosts_.empty()) break;
    if (hopeless.contains(waiter.shape().id)) continue;
    const std::uint64_t tasks = waiter.lot->offered;
    const std::uint64_t left =
        waiter.shape().wants_cards() ? make_way(waiter, start(waiter, tasks)) : cede(waiter, tasks);
    if (left > 0) hopeless.insert(waiter.shape().id);
    for (auto host = hosts_.begin(); host != hosts_.end();) {
      const auto each = host++;
      if (each->is_spoken_for()) spoken_for_.splice(spoken_for_.end(), hosts_, each);
    }
  }
  for (const auto* hosts : {&hosts_, &spoken_for_}) {
    for (const CardHost& host : *hosts) note_what_is_kept(host);
  }
  result_.is_cut_short = result_.is_cut_short && !result_.placements.empty();
  return std::move(result_);
}

std::vector<CardRound::Waiter> CardRound::line_up() {
  std::vector<Waiter> waiters;
  for (const auto& [id, line] : state_.ready().lines()) {
    const Shape& shape = *line.shape;
    if (board_.hours.is_shut(shape)) continue;
    if (!shape.wants_cards() && units_needed(shape, state_.shapes(), "") == 0) continue;
    std::size_t lots = 0;
    for (auto bucket = line.buckets.begin();
         bucket != line.buckets.end() && lots < kMostLotsPerShape; ++bucket) {
      for (const auto& [key, lot] : bucket->second.lots) {
        if (!board_.unread_jobs.contains(key.job) && !board_.absent_leases.contains(key.job)) {
          waiters.push_back({key, lot});
        }
        if (++lots == kMostLotsPerShape) break;
      }
    }
    result_.is_cut_short |= lots == kMostLotsPerShape;
  }
  std::ranges::sort(waiters, {}, [](const Waiter& each) {
    return std::tuple{-each.shape().terms.rank(), -std::int64_t{each.lot->priority}, each.key};
  });
  return waiters;
}

bool CardRound::is_eligible(const CardHost& host, const Waiter& waiter) {
  const Shape& shape = waiter.shape();
  result_.steps += host.claims.size();
  if (!host.seat.could_run(shape, shape.variants.front(), now_.instant)) return false;
  const bool gives_way = shape.terms.rank() == pb::Terms::BATCH && !shape.is_lease() &&
                         board_.reservations.has_any_above(host.id(), waiter.lot->priority);
  result_.has_given_way |= gives_way;
  return !gives_way;
}

std::uint64_t CardRound::start(const Waiter& waiter, std::uint64_t tasks) {
  const auto positions = waiter.lot->ready.lowest(kMostGrantsPerRound - result_.placements.size());
  auto next = positions.begin();
  for (CardHost& host : hosts_) {
    if (tasks == 0) break;
    if (!is_eligible(host, waiter) || host.seat.refused.contains(waiter.use())) continue;
    for (; tasks > 0; --tasks) {
      const auto choice = choose_cards(host, waiter.shape());
      if (!choice || choice->outlook != CardChoice::Outlook::now) break;
      if (next == positions.end()) {
        result_.is_cut_short = true;
        spoken_for_.splice(spoken_for_.end(), hosts_);
        return 0;
      }
      grant(host, waiter, choice->cards, *next++);
    }
  }
  return tasks;
}

void CardRound::grant(CardHost& host, const Waiter& waiter, const CardSet& cards,
                      std::uint32_t position) {
  const Submit& submit = state_.jobs().at(waiter.key.job).submit(waiter.key.submit);
  pb::Attempt attempt;
  write_to(attempt, {waiter.key.job, submit.id_at(position), submit.tasks.at(position).instance});
  // It cannot be drained before the worker has said that it has begun.
  Holder holder = make_holder(attempt, waiter.shape().terms, true, to_unix_ns(now_.wall));
  holder.set_is_expected(true);
  for (const std::uint32_t card : cards) *host.state_of(card).add_holders() = holder;
  host.take(waiter.shape());
  result_.placements.push_back(
      {.worker = host.id(), .lot = waiter.key, .tasks = 1, .use = waiter.use(), .cards = cards});
}

// Where that costs least.
std::uint64_t CardRound::make_way(const Waiter& waiter, std::uint64_t tasks) {
  std::vector<std::pair<CardChoice, CardHost*>> choices;
  const auto consider = [&](CardHost& host) {
    if (auto choice = choose_cards(host, waiter.shape())) {
      choices.emplace_back(*std::move(choice), &host);
    }
  };
  const auto is_dearer = [](const auto& left, const auto& right) {
    return std::pair{left.first.cost(), left.second->id()} >
           std::pair{right.first.cost(), right.second->id()};
  };
  for (CardHost& host : hosts_) {
    if (tasks > 0 && is_eligible(host, waiter)) consider(host);
  }
  std::ranges::make_heap(choices, is_dearer);
  for (; tasks > 0 && !choices.empty(); --tasks) {
    std::ranges::pop_heap(choices, is_dearer);
    const auto [choice, host] = std::move(choices.back());
    choices.pop_back();
    await(*host, waiter, choice);
    const std::size_t before = choices.size();
    consider(*host);
    if (choices.size() > before) std::ranges::push_heap(choices, is_dearer);
  }
  return tasks;
}

void CardRound::await(CardHost& host, const Waiter& waiter, const CardChoice& choice) {
  using enum CardChoice::Outlook;
  for (const std::uint32_t card : choice.cards) host.claims.at(card) = {waiter.key.job};
  if (choice.outlook == behind_others) return;
  if (choice.outlook != short_of_cpus) {
    for (const Attempt& victim : choice.victims) {
      set_phase(host.seat.cards.value(), victim, Holder::DRAINING);
      result_.drains.push_back({host.id(), victim, waiter.key.job});
    }
  }
  host.keep_room_for(waiter.shape());
}

// The worker picks the units of a task that asks for GPUs as a resource. It only needs its turn.
std::uint64_t CardRound::cede(const Waiter& waiter, std::uint64_t tasks) {
  const Shape& shape = waiter.shape();
  for (CardHost& host : hosts_) {
    if (tasks == 0 || !host.seat.could_run(shape, now_.instant)) continue;
    std::uint64_t ceded = 0;
    for (const bool is_leased : {false, true}) {
      for (std::uint32_t card = 0; card < host.claims.size() && tasks > 0; ++card) {
        const auto needed = units_needed(shape, state_.shapes(), host.card(card).resource());
        if (needed == 0 || !host.is_on_offer(card, pb::Terms::BATCH) ||
            is_leased_or_lost(host.state_of(card)) != is_leased) {
          continue;
        }
        host.claims[card] = {waiter.key.job, true};
        if (++ceded % needed == 0) --tasks;
      }
    }
  }
  return tasks;
}

void CardRound::note_what_is_kept(const CardHost& host) {
  Seat::Kept kept{.amounts = host.kept};
  host.seat.awaited_by.clear();
  for (std::uint32_t card = 0; const CardHost::Claim& claim : host.claims) {
    const pb::CardState& state = host.state_of(card);
    host.seat.awaited_by.push_back(claim.job);
    if (is_leased_or_lost(state) || claim.is_cordoned ||
        (claim.job != JobId{} && !claim.is_ceded)) {
      Amount free = kUnit;
      for (const Holder& holder : state.holders()) {
        if (!has_ended(holder)) free -= std::min(free, holder.share());
      }
      kept.cards.push_back(card);
      kept.amounts.at(state_.shapes().id_of(host.card(card).resource())) += free;
    }
    ++card;
  }
  if (std::exchange(host.seat.kept, kept) != kept) result_.changed.push_back(host.id());
}

void update_cards(Seat& seat, pb::CardStates states) {
  if (states.cards_size() != seat.worker->config.cards_size()) return;
  for (int at = 0; seat.cards && at < states.cards_size(); ++at) {
    auto& holders = *states.mutable_cards(at)->mutable_holders();
    for (const Holder& known : seat.cards->cards(at).holders()) {
      const auto same = std::ranges::find_if(holders, [&](const Holder& each) {
        return attempt_from(each.attempt()) == attempt_from(known.attempt());
      });
      if (same == holders.end()) {
        if (known.is_expected()) *holders.Add() = known;
      } else if (known.phase() == Holder::DRAINING && !has_ended(*same)) {
        same->set_phase(Holder::DRAINING);
      }
    }
  }
  seat.cards = std::move(states);
  std::erase_if(seat.refused, [](const Use& use) { return use.shape->wants_cards(); });
}

}  // namespace towline::core
