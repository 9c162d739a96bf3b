// Lets each piece of task output through once and in order, however often workers resend it.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <vector>

#include "base/ids.hpp"
#include "relay.pb.h"

namespace towline::core {

class PieceFilter {
 public:
  struct Delivery {
    std::vector<pb::Piece> pieces;
    pb::Receipts receipts;  // To be sent once those pieces, and all before, have been put to use.
  };

  Delivery accept(pb::Output output);

 private:
  static constexpr std::uint32_t kBlock = 512;

  [[nodiscard]] std::bitset<kBlock>::reference completed(const Attempt& attempt);

  std::map<Attempt, std::uint64_t> next_piece_;
  std::map<Attempt, std::bitset<kBlock>>
      completed_;  // A bit per attempt, since there are millions.
};

}  // namespace towline::core
