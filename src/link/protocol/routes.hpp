// Which pairs of interfaces lead to a peer, and what the failures on all of them add up to.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "link/protocol/types.hpp"

namespace towline::link {

inline constexpr std::size_t kMostRoutes = 16;

struct Route {
  enum class Kind : std::uint8_t {
    direct,    // On a subnet that both are on, or on one host.
    routed,    // It may well lead nowhere.
    fallback,  // Where the peer's name leads. It is dialed only while there is no lane.
  };

  std::string name;  // It outlasts a change of address.
  Kind kind{};
  std::vector<Path> paths;  // They are tried side by side, and one gets the lane.

  [[nodiscard]] bool has(const Path& path) const;
  // It was planned before the peer had named its interfaces.
  [[nodiscard]] bool is_provisional() const {
    return kind == Kind::fallback || name.ends_with('>');
  }
};

std::vector<Route> plan_routes(const std::vector<Nic>& ours, const Whereabouts& peer);

// The peer's addresses that lie behind an interface of ours that is down or ruled out.
std::set<Ip> blocked_addresses(const std::vector<Nic>& ours, const Whereabouts& peer);

// What a link without a lane has learned from its attempts.
struct Round {
  struct Verdict {
    Fault fault;              // It lists each address with its error.
    bool is_certain = false;  // The peer is not there, or will not have us.
  };

  // Each address that matters has failed.
  [[nodiscard]] bool is_complete() const;
  // Somebody has answered, if only with a refusal.
  [[nodiscard]] bool has_answer() const;
  [[nodiscard]] Verdict judge(const Whereabouts& peer) const;

  std::set<Ip> planned;
  std::set<Ip> blocked;
  std::set<Ip> proven;  // They have had a lane. The others may belong to strangers.
  std::map<Ip, Fault> faults;
};

}  // namespace towline::link
