// One pass over all that waits for cards: by class, then by priority, then by age.
//
// A request that cannot start marks the cards that it waits for, and nothing later gets those. All
// cards see one order, and a waiter holds no memory, so requests for several cannot deadlock.
// docs/leases.md gives the rules as users see them.
#pragma once

#include <list>
#include <set>
#include <vector>

#include "core/model/state.hpp"
#include "core/schedule/card_choice.hpp"
#include "core/schedule/round.hpp"

namespace towline::core {

struct Drain {
  WorkerId worker{};
  Attempt attempt;
  JobId for_job{};
};

// It notes its decisions in the seats, and also what the other rounds must leave alone.
class CardRound {
 public:
  struct Result {
    std::vector<Placement> placements;
    std::vector<Drain> drains;
    std::vector<WorkerId> changed;  // Other tasks have more or less room there.
    std::size_t steps = 0;
    bool is_cut_short = false;
    bool has_given_way = false;  // To room that is held for a higher priority.
  };

  CardRound(Now now, const State& state, Board& board, const std::set<WorkerId>& workers);
  Result play() &&;

 private:
  struct Waiter {
    LotKey key;
    const Lot* lot = nullptr;

    [[nodiscard]] const Shape& shape() const { return *lot->shape; }
    [[nodiscard]] Use use() const { return {lot->shape, 0, lot->priority}; }
  };

  std::vector<Waiter> line_up();
  // Each gives how many of the tasks are left.
  std::uint64_t start(const Waiter& waiter, std::uint64_t tasks);
  std::uint64_t make_way(const Waiter& waiter, std::uint64_t tasks);
  std::uint64_t cede(const Waiter& waiter, std::uint64_t tasks);
  bool is_eligible(const CardHost& host, const Waiter& waiter);
  void grant(CardHost& host, const Waiter& waiter, const CardSet& cards, std::uint32_t position);
  void await(CardHost& host, const Waiter& waiter, const CardChoice& choice);
  void note_what_is_kept(const CardHost& host);

  Now now_;
  const State& state_;
  const Board& board_;
  std::list<CardHost> hosts_;  // That have a card for which nothing waits yet.
  std::list<CardHost> spoken_for_;
  Result result_;
};

// Takes in what a worker says of its cards, and keeps what it has not heard of yet.
void update_cards(Seat& seat, pb::CardStates states);

}  // namespace towline::core
