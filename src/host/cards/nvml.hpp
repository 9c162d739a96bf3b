// NVIDIA's cards, through the driver's own library, which is loaded on first use. Both calls block.
#pragma once

#include <vector>

#include "core/cards/ledger.hpp"

namespace towline::host {

// A card in MIG mode is replaced by its instances.
std::vector<pb::Card> find_nvidia_cards();
// Of its processes, only the pids and the bytes.
core::CardReading read_nvidia_card(const pb::Card& card);

}  // namespace towline::host
