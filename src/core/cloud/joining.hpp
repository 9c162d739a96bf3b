// Which instances may have the worker's key. A join token is in user data, which others can read,
// so it is good only for a short while, and only for an instance that is expected.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"
#include "core/model/queues.hpp"

namespace towline::core {

// What a token says in the clear. Its key proves that the server wrote this.
struct JoinClaim {
  static JoinClaim of(const pb::Order& order);
  static std::optional<JoinClaim> parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  std::uint64_t order = 0;
  WallTime expires_at;
};

struct Admission {
  enum class Verdict : std::uint8_t { granted, too_early, refused };

  Verdict verdict{};
  std::string reason;
};

Admission judge_join(const Queues& queues, const JoinClaim& claim, std::string_view instance,
                     WallTime now);

std::optional<std::uint64_t> parse_order_token(std::string_view hex);
// Whether a queue is still waiting to hear what came of the order.
bool is_pending_order(const Queues& queues, std::uint64_t order);
// The order's open allocation with that id. Without an id, any, and preferably one with no worker.
const pb::Allocation* find_instance(const Queues& queues, std::uint64_t order, std::string_view id);

}  // namespace towline::core
