// Whether a request fits a card. The server plans by these rules, and the worker checks by them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "base/result.hpp"
#include "leases.pb.h"

namespace towline::core {

using Cards = google::protobuf::RepeatedPtrField<pb::Card>;
using CardSet = std::vector<std::uint32_t>;  // Positions among a worker's cards.
using Holder = pb::CardState::Holder;

inline bool is_gpu_resource(std::string_view name) {
  return name == "gpus" || name.starts_with("gpus/");
}

// "0000:3b:00.0", from that or from NVML's longer form, or without the domain.
std::string plain_pci(std::string_view address);
// By name, label, PCI address, or the start of a UUID.
Result<std::uint32_t> find_card(const Cards& cards, std::string_view name);
// What stays the same when cards are numbered anew.
inline const std::string& identity_of(const pb::Card& card) {
  return card.uuid().empty() ? card.name() : card.uuid();
}

// The sets to choose from, which is one if the cards are named, or why even an idle worker would
// not do. A request takes its cards from one set, so they have one maker.
Result<std::vector<CardSet>> candidates_for(const Cards& cards, const pb::Terms& terms);

Holder make_holder(const pb::Attempt& attempt, const pb::Terms& terms, bool is_pinned,
                   std::int64_t since);
inline bool has_ended(const Holder& holder) { return holder.phase() >= Holder::RELEASING; }
// False if it holds none of the cards.
bool set_phase(pb::CardStates& states, const Attempt& attempt, Holder::Phase phase);
void remove_holders(pb::CardState& state, const std::function<bool(const Holder&)>& is_removed);
// If so, a task that asks for GPUs as a resource cannot have it. Foreign use does not stop those.
bool is_leased_or_lost(const pb::CardState& state);
std::uint64_t charge_of(const pb::Card& card, const Holder& holder);

enum class CardStanding : std::uint8_t { free, held, foreign, cordoned, unknown, lost };
inline constexpr std::array<std::string_view, 6> kCardStandings{"free",     "held",    "foreign",
                                                                "cordoned", "unknown", "lost"};
CardStanding standing_of(const pb::Card& card, const pb::CardState& state, bool is_cordoned);

// Without the holders that `is_gone` picks. A `memory` of 0 asks for the whole card.
bool fits(const pb::Card& card, const pb::CardState& state, std::uint64_t memory,
          const std::function<bool(const Holder&)>& is_gone = {});

}  // namespace towline::core
