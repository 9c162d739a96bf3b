// The cards of this machine, whoever made them. Both calls block.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "core/cards/ledger.hpp"

namespace towline::host {

// The drivers are asked only once.
const std::vector<pb::Card>& find_cards();

// How a process is traced to its holder.
struct HolderMarks {
  std::string door;  // With which core::kHolderVariable begins.
  std::map<pid_t, Attempt>
      leases;  // Their commands may be another user's, with a hidden environment.
};

std::vector<core::CardReading> read_cards(const core::Cards& cards, const HolderMarks& marks);

}  // namespace towline::host
