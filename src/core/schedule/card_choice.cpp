#include "core/schedule/card_choice.hpp"

#include <algorithm>

#include "core/model/messages.hpp"
#include "core/schedule/spot.hpp"

namespace towline::core {
namespace {

using Outlook = CardChoice::Outlook;

constexpr std::size_t kMostCardsSearched = 16;

bool is_leaving(const Holder& holder) {
  return holder.phase() == Holder::DRAINING || holder.phase() == Holder::RELEASING;
}

// The lowest class goes first, and of that the newest, which loses least. Whoever turns out not to
// be needed is spared.
bool choose_victims(const pb::Card& card, const pb::CardState& state, const pb::Terms& terms,
                    CardChoice& choice) {
  std::vector<const Holder*> victims;
  for (const Holder& holder : state.holders()) {
    if (holder.phase() == Holder::HOLDING && !holder.is_pinned() && holder.rank() < terms.rank()) {
      victims.push_back(&holder);
    }
  }
  const auto would_fit = [&](const Holder* spared) {
    return fits(card, state, terms.memory(), [&](const Holder& holder) {
      return is_leaving(holder) || (&holder != spared && std::ranges::count(victims, &holder) > 0);
    });
  };
  if (!would_fit(nullptr)) return false;
  std::ranges::stable_sort(
      victims, {}, [](const Holder* each) { return std::pair{-each->rank(), each->since()}; });
  for (const Holder* holder : std::vector{victims}) {
    if (would_fit(holder)) std::erase(victims, holder);
  }
  for (const Holder* holder : victims) {
    choice.victims.insert(attempt_from(holder->attempt()));
    choice.highest_victim = std::max<int>(choice.highest_victim, holder->rank());
    choice.oldest_victim = std::min(choice.oldest_victim, holder->since());
  }
  return true;
}

std::optional<CardChoice> weigh_card(const CardHost& host, std::uint32_t at, const Shape& shape) {
  const pb::Terms& terms = shape.terms;
  const pb::Card& card = host.card(at);
  const pb::CardState& state = host.state_of(at);
  const auto will_end = [](const Holder& holder) { return holder.phase() != Holder::STUCK; };
  if (!host.is_on_offer(at, terms.rank()) || !fits(card, state, terms.memory(), will_end)) {
    return std::nullopt;
  }
  CardChoice choice{.cards = {at}};
  for (const Holder& holder : state.holders()) {
    choice.tie += static_cast<std::int64_t>(charge_of(card, holder));
  }
  if (fits(card, state, terms.memory())) {
    choice.tie = -choice.tie;  // The fullest, so that whole cards stay free.
  } else {
    const bool is_attainable =
        choose_victims(card, state, terms, choice) && (shape.may_drain || choice.victims.empty());
    choice.outlook = is_attainable ? Outlook::soon : Outlook::behind_others;
  }
  return choice;
}

bool would_have_room(const CardHost& host, const Shape& shape, const CardChoice& choice) {
  const WorkerRecord& worker = *host.seat.worker;
  std::set<Attempt> leavers = choice.victims;
  for (const std::uint32_t card : choice.cards) {
    for (const Holder& holder : host.state_of(card).holders()) {
      if (choice.outlook != Outlook::now && is_leaving(holder)) {
        leavers.insert(attempt_from(holder.attempt()));
      }
    }
  }
  Amounts room = host.room;
  for (const Attempt& attempt : leavers) {
    if (!worker.holds(attempt)) continue;
    for (const Need& need : worker.held.at(attempt.key()).use.needs()) {
      if (need.resource < room.size()) room[need.resource] += need.on(worker.stock);
    }
  }
  return std::ranges::all_of(shape.needs_besides_cards(), [&](const Need& need) {
    return room[need.resource] >= need.on(worker.stock);
  });
}

CardChoice joined(CardChoice whole, const CardChoice& single) {
  whole.outlook = std::max(whole.outlook, single.outlook);
  whole.cards.push_back(single.cards.front());
  whole.victims.insert(single.victims.begin(), single.victims.end());
  whole.highest_victim = std::max(whole.highest_victim, single.highest_victim);
  whole.oldest_victim = std::min(whole.oldest_victim, single.oldest_victim);
  whole.tie += single.tie;
  return whole;
}

// Adds the card that costs least, again and again. A victim on several cards counts once.
CardChoice grown_from(CardChoice whole, const std::vector<CardChoice>& singles, std::size_t count) {
  while (whole.cards.size() < count) {
    std::optional<CardChoice> best;
    for (const CardChoice& single : singles) {
      if (std::ranges::count(whole.cards, single.cards.front()) > 0) continue;
      CardChoice larger = joined(whole, single);
      if (!best || larger.cost() < best->cost()) best = std::move(larger);
    }
    whole = std::move(best).value();
  }
  return whole;
}

std::optional<CardChoice> choose_among(const CardHost& host, const Shape& shape,
                                       const CardSet& set) {
  const std::size_t count = shape.terms.count();
  std::vector<CardChoice> singles;
  for (const std::uint32_t card : set) {
    if (auto single = weigh_card(host, card, shape)) singles.push_back(*std::move(single));
  }
  if (singles.size() < count) return std::nullopt;
  const auto with_cpus = [&](CardChoice whole) {
    if (whole.outlook <= Outlook::soon && !would_have_room(host, shape, whole)) {
      whole.outlook = Outlook::short_of_cpus;
    }
    return whole;
  };
  const bool are_named = !shape.terms.names().empty();
  if (!are_named) std::ranges::stable_sort(singles, {}, &CardChoice::cost);
  CardChoice best;
  for (const CardChoice& single : std::span{singles}.first(count)) {
    best = joined(std::move(best), single);
  }
  best = with_cpus(std::move(best));
  if (are_named) return best;

  // The cheapest cards, each by itself, need not be the cheapest together, nor free enough cpus.
  if (best.outlook == Outlook::short_of_cpus ||
      (best.outlook == Outlook::soon && !best.victims.empty())) {
    singles.resize(std::min(singles.size(), kMostCardsSearched));
    for (const CardChoice& first : singles) {
      if (singles.size() <= count) break;
      CardChoice other = with_cpus(grown_from(first, singles, count));
      if (other.cost() < best.cost()) best = std::move(other);
    }
  }
  std::ranges::sort(best.cards);
  return best;
}

}  // namespace

CardHost::CardHost(Seat& seat, const State& state)
    : seat(seat), room(Spot{seat}.free()), kept(room.size()) {
  for (const pb::Card& each : seat.worker->config.cards()) {
    claims.push_back({.is_cordoned = state.cordon_on(*seat.worker, each) != nullptr});
  }
}

bool CardHost::is_on_offer(std::uint32_t at, pb::Terms::Class rank) const {
  return claims[at].job == JobId{} && (!claims[at].is_cordoned || rank == pb::Terms::HOLD) &&
         state_of(at).health() != pb::CardState::LOST && !seat.is_second_with(card(at));
}

bool CardHost::is_spoken_for() const {
  return std::ranges::none_of(claims, [](const Claim& each) { return each.job == JobId{}; });
}

void CardHost::take(const Shape& shape) {
  for (const Need& need : shape.needs_besides_cards()) {
    room[need.resource] -= std::min(room[need.resource], need.on(seat.worker->stock));
  }
}

void CardHost::keep_room_for(const Shape& shape) {
  take(shape);
  for (const Need& need : shape.needs_besides_cards()) {
    kept[need.resource] += need.on(seat.worker->stock);
  }
}

std::optional<CardChoice> choose_cards(const CardHost& host, const Shape& shape) {
  std::optional<CardChoice> best;
  const auto sets = candidates_for(host.seat.worker->config.cards(), shape.terms);
  for (const CardSet& set : sets.value_or(std::vector<CardSet>{})) {
    auto choice = choose_among(host, shape, set);
    if (choice && (!best || choice->cost() < best->cost())) best = std::move(choice);
  }
  return best;
}

}  // namespace towline::core
