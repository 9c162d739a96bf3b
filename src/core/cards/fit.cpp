#include "core/cards/fit.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kShortestUuid = 8;  // "GPU-" and four digits.

bool is_large_enough(const pb::Card& card, const pb::Terms& terms) {
  return card.memory() == 0 || terms.memory() <= card.memory();
}

Result<CardSet> find_named(const Cards& cards, const pb::Terms& terms) {
  CardSet named;
  for (const std::string& name : terms.names()) {
    const std::uint32_t at = TRY(find_card(cards, name));
    const pb::Card& card = cards[static_cast<int>(at)];
    if (std::ranges::count(named, at) > 0) return fail("{} is named twice", card.name());
    if (!is_large_enough(card, terms)) {
      return fail("{} has only {}", card.name(), format_memory(card.memory()));
    }
    named.push_back(at);
    if (card.resource() != cards[static_cast<int>(named.front())].resource()) {
      return fail("the cards of one request must have one maker");
    }
  }
  return named;
}

}  // namespace

std::string plain_pci(std::string_view address) {
  constexpr std::string_view kForm = "0000:00:00.0";
  const std::string text = in_lower_case(tail(address, kForm.size()));
  return std::ranges::count(text, ':') == 1 ? "0000:" + text : text;
}

Result<std::uint32_t> find_card(const Cards& cards, std::string_view name) {
  std::string names;
  for (std::uint32_t at = 0; const pb::Card& card : cards) {
    if (name == card.name() || name == card.label() ||
        (card.name().starts_with("gpu") && name == card.name().substr(3)) ||
        (name.contains(':') && plain_pci(name) == card.pci()) ||
        (name.size() >= kShortestUuid && card.uuid().starts_with(name))) {
      return at;
    }
    names += (at++ == 0 ? "" : ", ") + card.name();
  }
  return fail("there is no card {}, only {}", printable(name), names);
}

Result<std::vector<CardSet>> candidates_for(const Cards& cards, const pb::Terms& terms) {
  if (cards.empty()) return fail("there are no cards");
  if (!terms.names().empty()) return std::vector<CardSet>(1, TRY(find_named(cards, terms)));
  std::map<std::string_view, CardSet> by_maker;
  for (std::uint32_t at = 0; const pb::Card& card : cards) {
    // CUDA shows a process only one MIG instance.
    const bool suits = terms.count() == 1 || !card.uuid().starts_with("MIG-");
    if (suits && is_large_enough(card, terms)) by_maker[card.resource()].push_back(at);
    ++at;
  }
  std::vector<CardSet> sets;
  std::size_t most = 0;
  for (auto& [maker, set] : by_maker) {
    most = std::max(most, set.size());
    if (set.size() >= terms.count()) sets.push_back(std::move(set));
  }
  if (!sets.empty()) return sets;
  const std::string size = terms.memory() == 0 ? "" : " with " + format_memory(terms.memory());
  if (most == 0 && terms.count() == 1) {
    return fail("there is no card{}; the largest has {} MiB", size,
                std::ranges::max_element(cards, {}, &pb::Card::memory)->memory() >> 20U);
  }
  return fail("there {} only {}{}", most == 1 ? "is" : "are", counted(most, "card"), size);
}

Holder make_holder(const pb::Attempt& attempt, const pb::Terms& terms, bool is_pinned,
                   std::int64_t since) {
  Holder holder;
  *holder.mutable_attempt() = attempt;
  holder.set_rank(terms.rank());
  holder.set_is_pinned(is_pinned);
  holder.set_declared(terms.memory());
  holder.set_since(since);
  return holder;
}

bool set_phase(pb::CardStates& states, const Attempt& attempt, Holder::Phase phase) {
  bool is_found = false;
  for (pb::CardState& state : *states.mutable_cards()) {
    for (Holder& holder : *state.mutable_holders()) {
      if (attempt_from(holder.attempt()) != attempt) continue;
      holder.set_phase(std::max(holder.phase(), phase));
      is_found = true;
    }
  }
  return is_found;
}

void remove_holders(pb::CardState& state, const std::function<bool(const Holder&)>& is_removed) {
  auto& holders = *state.mutable_holders();
  holders.erase(std::remove_if(holders.begin(), holders.end(), is_removed), holders.end());
}

bool is_leased_or_lost(const pb::CardState& state) {
  return state.health() == pb::CardState::LOST ||
         std::ranges::any_of(state.holders(), [](const Holder& each) { return each.share() == 0; });
}

CardStanding standing_of(const pb::Card& card, const pb::CardState& state, bool is_cordoned) {
  if (state.health() != pb::CardState::SOUND) {
    return state.health() == pb::CardState::LOST ? CardStanding::lost : CardStanding::unknown;
  }
  if (is_cordoned) return CardStanding::cordoned;
  if (!state.holders().empty()) return CardStanding::held;
  return state.foreign() > card.tolerance() ? CardStanding::foreign : CardStanding::free;
}

// What has not been allocated yet is promised all the same, and what exceeds its promise is there.
std::uint64_t charge_of(const pb::Card& card, const Holder& holder) {
  if (holder.phase() == Holder::STUCK) return holder.measured();
  return holder.declared() == 0 ? card.memory() : std::max(holder.declared(), holder.measured());
}

bool fits(const pb::Card& card, const pb::CardState& state, std::uint64_t memory,
          const std::function<bool(const Holder&)>& is_gone) {
  if (state.health() != pb::CardState::SOUND) return false;
  const bool wants_all = memory == 0 || card.memory() == 0;
  std::uint64_t taken = state.foreign();
  for (const Holder& holder : state.holders()) {
    if (is_gone && is_gone(holder)) continue;
    if (wants_all) return false;
    taken += charge_of(card, holder);
  }
  return wants_all ? taken <= card.tolerance() : taken + memory <= card.memory();
}

}  // namespace towline::core
