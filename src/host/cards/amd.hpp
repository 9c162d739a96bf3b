// AMD's cards, from what their driver shows under /sys and /proc. Both calls block.
#pragma once

#include <string>
#include <vector>

#include "core/cards/ledger.hpp"

namespace towline::host {

// `root` stands before those paths.
std::vector<pb::Card> find_amd_cards(const std::string& root = "");
// Of its processes, only the pids and the bytes, and only those that we may look into.
core::CardReading read_amd_card(const pb::Card& card, const std::string& root = "");

}  // namespace towline::host
