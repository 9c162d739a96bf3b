// Joins a client's state machine to its uplink, for the program and the simulation alike.
#pragma once

#include <optional>
#include <vector>

#include "core/client/caller.hpp"
#include "node/uplink.hpp"

namespace towline::node {

inline constexpr link::DialOptions kClientDialOptions{.handshake_timeout = 5s};

struct Answers {
  std::vector<pb::Reply> interim;
  std::optional<Result<pb::Reply>> final;
};

// Hands the uplink's news to the caller, and sends its request when that is due.
Answers step_client(Instant now, Uplink& uplink, core::Caller& caller);

void send_receipts(Uplink& uplink, pb::Receipts receipts);

}  // namespace towline::node
