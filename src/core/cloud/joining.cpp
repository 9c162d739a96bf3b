#include "core/cloud/joining.hpp"

#include <algorithm>
#include <charconv>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace towline::core {

JoinClaim JoinClaim::of(const pb::Order& order) {
  return {order.token(), std::chrono::ceil<std::chrono::seconds>(from_unix_ns(order.asked_at()) +
                                                                 limits::kJoinTokenLife)};
}

std::optional<JoinClaim> JoinClaim::parse(std::string_view text) {
  const auto parts = split(text, '.');
  const auto order = parse_order_token(parts.front());
  const auto seconds = parse_uint(parts.back());
  if (parts.size() != 2 || !order || !seconds) return std::nullopt;
  return JoinClaim{*order, WallTime{std::chrono::seconds{*seconds}}};
}

std::string JoinClaim::text() const {
  return fmt::format("{:016x}.{}", order, expires_at.time_since_epoch() / 1s);
}

Admission judge_join(const Queues& queues, const JoinClaim& claim, std::string_view instance,
                     WallTime now) {
  using enum Admission::Verdict;
  if (now >= claim.expires_at) {
    return {refused, fmt::format("the token has expired: an instance must join within {} of its "
                                 "launch",
                                 format_duration(limits::kJoinTokenLife))};
  }
  const pb::Allocation* found =
      instance.empty() ? nullptr : find_instance(queues, claim.order, instance);
  if (found == nullptr) {
    if (is_pending_order(queues, claim.order)) {
      return {too_early, "its launch is not confirmed yet"};
    }
    return {refused, "the token is not for this instance"};
  }
  if (found->has_booted()) return {refused, "this instance has joined already"};
  if (has_ended(*found) || !queues.all().at(QueueId{found->queue()}).wants(*found)) {
    return {refused, "this instance is no longer wanted"};
  }
  return {granted};
}

std::optional<std::uint64_t> parse_order_token(std::string_view hex) {
  std::uint64_t token = 0;
  const auto [end, error] = std::from_chars(hex.begin(), hex.end(), token, 16);
  if (hex.size() != 16 || error != std::errc{} || end != hex.end()) return std::nullopt;
  return token;
}

bool is_pending_order(const Queues& queues, std::uint64_t order) {
  return std::ranges::any_of(queues.all(), [&](const auto& entry) {
    const pb::Queue& queue = entry.second.queue;
    return queue.has_order() && queue.order().token() == order;
  });
}

const pb::Allocation* find_instance(const Queues& queues, std::uint64_t order,
                                    std::string_view id) {
  const pb::Allocation* found = nullptr;
  for (const auto& [queue, record] : queues.all()) {
    if (record.spec().manager() != pb::WorkerConfig::EC2) continue;
    for (const auto& [number, each] : record.open) {
      if (each.token() != order || (!id.empty() && each.id() != id)) continue;
      if (found == nullptr || found->has_booted()) found = &each;
    }
  }
  return found;
}

}  // namespace towline::core
