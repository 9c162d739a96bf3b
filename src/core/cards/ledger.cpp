#include "core/cards/ledger.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr Duration kPollInterval = 1s;
// While somebody may be waiting for an ended holder's memory.
constexpr Duration kEagerPollInterval = 25ms;
constexpr Duration kEagerFor = 1min;
constexpr Duration kStuckAfter = 10s;
constexpr Duration kStaleAfter = 5s;
constexpr int kMostProcessesShown = 32;

// A process stays its holder's when its parent dies, which hides where it came from.
Holder* find_holder(pb::CardState& state, const CardReading::Process& process,
                    const std::map<std::uint32_t, Attempt>& before) {
  const Attempt* owner = process.owner ? &*process.owner : find_in(before, process.pid);
  for (Holder& holder : *state.mutable_holders()) {
    if (owner != nullptr && attempt_from(holder.attempt()) == *owner) return &holder;
  }
  return nullptr;
}

void forget_ended(pb::CardState& state) {
  remove_holders(state, [](const Holder& each) { return has_ended(each) && each.pids().empty(); });
}

// A card stays lost until it is seen sound.
void lose_sight(pb::CardState& state, pb::CardState::Health health, const std::string& trouble) {
  if (health < state.health()) return;
  state.set_health(health);
  state.set_trouble(trouble);
}

// Memory of no known process first fills what the holders have declared.
void share_out(std::uint64_t bytes, pb::CardState& state) {
  for (Holder& holder : *state.mutable_holders()) {
    const std::uint64_t part =
        std::min(bytes, holder.declared() - std::min(holder.declared(), holder.measured()));
    holder.set_measured(holder.measured() + part);
    bytes -= part;
  }
  if (bytes > 0) state.mutable_holders(0)->set_measured(state.holders(0).measured() + bytes);
}

}  // namespace

Ledger::Ledger(Instant now, Cards cards) : cards_(std::move(cards)), baselines_(cards_.size()) {
  for (const pb::Card& card : cards_) {
    pb::CardState& state = *states_.add_cards();
    if (!card.has_driver()) continue;
    lose_sight(state, pb::CardState::UNKNOWN, "its driver has not answered yet");
    poll_at_ = now;
    stale_at_ = now + kStaleAfter;
  }
  has_polled_ = !poll_at_;
}

bool Ledger::admits(const CardSet& set, const pb::Terms& terms) const {
  return set.size() == terms.count() && std::ranges::all_of(set, [&](std::uint32_t card) {
           const auto at = static_cast<int>(card);
           return std::cmp_less(card, cards_.size()) &&
                  fits(cards_[at], states_.cards(at), terms.memory());
         });
}

CardSet Ledger::unavailable() const {
  CardSet set;
  for (std::uint32_t at = 0; const pb::CardState& state : states_.cards()) {
    if (is_leased_or_lost(state) || std::ranges::count(kept_, at) > 0) set.push_back(at);
    ++at;
  }
  return set;
}

void Ledger::add(std::uint32_t card, Holder holder) {
  pb::CardState& state = *states_.mutable_cards(static_cast<int>(card));
  const Attempt attempt = attempt_from(holder.attempt());
  remove_holders(state,
                 [&](const Holder& each) { return attempt_from(each.attempt()) == attempt; });
  *state.add_holders() = std::move(holder);
  may_have_changed_ = true;
}

void Ledger::on_draining(const Attempt& attempt) {
  set_phase(states_, attempt, Holder::DRAINING);
  may_have_changed_ = true;
}

void Ledger::on_ended(Instant now, const Attempt& attempt) {
  if (!set_phase(states_, attempt, Holder::RELEASING)) return;
  may_have_changed_ = true;
  // A poll that has hung will not be believed, so holders need not pile up behind it.
  if (!poll_at_ || is_due(polling_since_, now - kStaleAfter)) {
    for (pb::CardState& state : *states_.mutable_cards()) forget_ended(state);
  }
  if (!poll_at_) return;
  ended_at_[attempt] = now;
  poll_at_ = now;
}

bool Ledger::start_poll(Instant now) {
  if (is_due(stale_at_, now)) {
    stale_at_.reset();
    for (int at = 0; at < cards_.size(); ++at) {
      if (!cards_[at].has_driver()) continue;
      lose_sight(*states_.mutable_cards(at), pb::CardState::UNKNOWN, "its driver does not answer");
    }
    has_polled_ = may_have_changed_ = true;
  }
  if (polling_since_ || !is_due(poll_at_, now)) return false;
  polling_since_ = now;
  poll_at_ = now + kPollInterval;
  return true;
}

void Ledger::on_readings(Instant now, const std::vector<CardReading>& readings) {
  const Instant began_at = std::exchange(polling_since_, std::nullopt).value();
  if (now >= began_at + kStaleAfter) return;
  stale_at_ = began_at + kStaleAfter;
  has_polled_ = may_have_changed_ = true;
  std::map<Attempt, Instant> still_there;
  for (int at = 0; at < cards_.size(); ++at) {
    pb::CardState& state = *states_.mutable_cards(at);
    if (cards_[at].has_driver()) read(at, readings.at(static_cast<std::size_t>(at)));
    review_ended(began_at, state, cards_[at].tolerance());
    for (const Holder& holder : state.holders()) {
      if (has_ended(holder)) still_there.insert(*ended_at_.find(attempt_from(holder.attempt())));
    }
  }
  ended_at_ = std::move(still_there);
  for (const auto& [attempt, ended_at] : ended_at_) {
    if (now < ended_at + kEagerFor) poll_at_ = earliest({poll_at_, now + kEagerPollInterval});
  }
}

void Ledger::read(int card, const CardReading& reading) {
  pb::CardState& state = *states_.mutable_cards(card);
  if (reading.health != pb::CardState::SOUND) {
    forget_ended(state);  // Nothing is granted before a later poll.
    return lose_sight(state, reading.health, reading.trouble);
  }
  std::map<std::uint32_t, Attempt> before;
  for (Holder& holder : *state.mutable_holders()) {
    for (const std::uint32_t pid : holder.pids()) before[pid] = attempt_from(holder.attempt());
    holder.clear_pids();
    holder.clear_measured();
  }
  pb::CardState fresh;
  fresh.mutable_holders()->Swap(state.mutable_holders());
  fresh.set_used(reading.used);
  std::uint64_t unexplained = reading.used;
  for (const CardReading::Process& process : reading.processes) {
    unexplained -= std::min(unexplained, process.bytes);
    if (Holder* holder = find_holder(fresh, process, before)) {
      holder->set_measured(holder->measured() + process.bytes);
      holder->add_pids(process.pid);
      continue;
    }
    fresh.set_foreign(fresh.foreign() + process.bytes);
    if (fresh.strangers_size() == kMostProcessesShown) continue;
    pb::CardState::Stranger& stranger = *fresh.add_strangers();
    stranger.set_pid(process.pid);
    stranger.set_name(process.name);
    stranger.set_bytes(process.bytes);
  }
  std::uint64_t& baseline = baselines_.at(static_cast<std::size_t>(card));
  baseline = fresh.holders().empty() ? unexplained : std::min(baseline, unexplained);
  fresh.set_foreign(fresh.foreign() + baseline);
  share_out(unexplained - baseline, fresh);
  state = std::move(fresh);
}

// What a holder leaves without a process in sight becomes foreign, and is polled for a while.
void Ledger::review_ended(Instant polled_at, pb::CardState& state, std::uint64_t tolerance) {
  const auto since_end = [&](const Holder& holder) {
    return polled_at - ended_at_.at(attempt_from(holder.attempt()));
  };
  remove_holders(state, [&](const Holder& holder) {
    if (!has_ended(holder) || since_end(holder) < 0s || !holder.pids().empty()) return false;
    if (holder.measured() > tolerance && since_end(holder) < kStuckAfter) return false;
    state.set_foreign(state.foreign() + holder.measured());
    return true;
  });
  for (Holder& holder : *state.mutable_holders()) {
    if (has_ended(holder) && since_end(holder) >= kStuckAfter) holder.set_phase(Holder::STUCK);
  }
}

Deadline Ledger::next_deadline() const {
  return earliest({polling_since_ ? Deadline{} : poll_at_, stale_at_});
}

std::optional<pb::CardStates> Ledger::take_news() {
  if (cards_.empty() || !has_polled_) return std::nullopt;
  if (!std::exchange(may_have_changed_, false) && told_) return std::nullopt;
  const std::string now = states_.SerializeAsString();
  return std::exchange(told_, now) != now ? std::optional{states_} : std::nullopt;
}

}  // namespace towline::core
