// Which of one worker's cards a request should get or wait for, and who would have to go.
#pragma once

#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "core/cards/fit.hpp"
#include "core/model/state.hpp"
#include "core/schedule/seat.hpp"

namespace towline::core {

// A seat with cards, during one round.
struct CardHost {
  struct Claim {
    JobId job{};            // The first that waits for the card.
    bool is_ceded = false;  // That job asks for it as a resource.
    bool is_cordoned = false;
  };

  CardHost(Seat& seat, const State& state);

  [[nodiscard]] WorkerId id() const { return seat.worker->id; }
  [[nodiscard]] const pb::Card& card(std::uint32_t at) const {
    return seat.worker->config.cards(static_cast<int>(at));
  }
  [[nodiscard]] pb::CardState& state_of(std::uint32_t at) const {
    return *seat.cards.value().mutable_cards(static_cast<int>(at));
  }
  [[nodiscard]] bool is_on_offer(std::uint32_t at, pb::Terms::Class rank) const;
  [[nodiscard]] bool is_spoken_for() const;

  // Both are about cpus and the like.
  void take(const Shape& shape);
  void keep_room_for(const Shape& shape);

  Seat& seat;
  Amounts room;
  Amounts kept;
  std::vector<Claim> claims;  // For each card.
};

struct CardChoice {
  enum class Outlook : std::uint8_t {
    now,
    soon,           // Once the victims, and those that are leaving anyway, are gone.
    short_of_cpus,  // The cards could be had, and the rest of the request not yet.
    behind_others,  // That it cannot drain.
  };

  // The least is best.
  [[nodiscard]] auto cost() const {
    return std::tuple{outlook, highest_victim, victims.size(), -oldest_victim, tie};
  }

  Outlook outlook{};
  CardSet cards;
  std::set<Attempt> victims;
  int highest_victim = -1;  // Their class.
  std::int64_t oldest_victim = INT64_MAX;
  std::int64_t tie = 0;
};

// None if it should not even wait here: a card that it needs is cordoned, in foreign use, or
// awaited by an earlier request.
std::optional<CardChoice> choose_cards(const CardHost& host, const Shape& shape);

}  // namespace towline::core
