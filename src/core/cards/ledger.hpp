// Who holds a worker's cards, and what their drivers show. It has the last word on every grant.
//
// Memory is free only once a poll that began after its holder's end shows it gone, and a poll that
// fails or hangs shows nothing as free.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/amount.hpp"
#include "base/ids.hpp"
#include "base/time.hpp"
#include "core/cards/fit.hpp"

namespace towline::core {

// What a driver says of one card.
struct CardReading {
  // Only those that this machine's /proc has: in a container, the driver gives the host's pids.
  struct Process {
    std::uint32_t pid = 0;
    std::string name;
    std::uint64_t bytes = 0;
    std::optional<Attempt> owner;
  };

  pb::CardState::Health health = pb::CardState::SOUND;
  std::string trouble;
  std::uint64_t used = 0;
  std::vector<Process> processes;
};

class Ledger {
 public:
  Ledger(Instant now, Cards cards);

  [[nodiscard]] const Cards& cards() const { return cards_; }
  [[nodiscard]] bool admits(const CardSet& set, const pb::Terms& terms) const;
  // Those that a task which asks for GPUs as a resource cannot have.
  [[nodiscard]] CardSet unavailable() const;
  // The server adds those that are cordoned or awaited.
  void keep(CardSet cards) { kept_ = std::move(cards); }

  void add(std::uint32_t card, Holder holder);
  void on_draining(const Attempt& attempt);
  void on_ended(Instant now, const Attempt& attempt);

  // Answer each true with on_readings(), which takes one reading for each card.
  bool start_poll(Instant now);
  void on_readings(Instant now, const std::vector<CardReading>& readings);
  [[nodiscard]] Deadline next_deadline() const;

  // The states, if they have changed since they were last taken.
  std::optional<pb::CardStates> take_news();
  void restate() { told_.reset(); }

 private:
  void read(int card, const CardReading& reading);
  void review_ended(Instant polled_at, pb::CardState& state, std::uint64_t tolerance);

  Cards cards_;
  pb::CardStates states_;
  CardSet kept_;
  // For each card, the memory that no process in sight explained when it last had no holder.
  std::vector<std::uint64_t> baselines_;
  std::map<Attempt, Instant> ended_at_;
  Deadline poll_at_;  // None without drivers.
  Deadline polling_since_;
  Deadline stale_at_;
  bool has_polled_ = false;
  bool may_have_changed_ = true;
  std::optional<std::string> told_;
};

}  // namespace towline::core
