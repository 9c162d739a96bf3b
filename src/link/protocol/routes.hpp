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
};

std::vector<Route> plan_routes(const std::vector<Nic>& ours, const Whereabouts& peer);

// The failures of a link's attempts while it has no lane.
class Round {
 public:
  struct Verdict {
    Fault fault;              // It lists each address with its error.
    bool is_certain = false;  // The peer is not there, or will not have us.
  };

  // `proven` are the addresses that have had a lane. Where there are any, only they count: the
  // others may belong to strangers.
  Round(std::set<Ip> planned, const std::set<Ip>& proven, const std::map<Ip, Fault>& faults);

  [[nodiscard]] bool is_complete() const;
  // Somebody has answered, if only with a refusal.
  [[nodiscard]] bool has_answer() const;
  [[nodiscard]] Verdict judge(const Whereabouts& peer) const;

 private:
  [[nodiscard]] std::size_t count(Fault::Kind kind) const;
  [[nodiscard]] Fault::Kind prevailing_kind() const;

  std::set<Ip> planned_;
  std::set<Ip> counted_;
  bool is_first_contact_;
  bool has_proven_ = false;
  const std::map<Ip, Fault>& faults_;
};

}  // namespace towline::link
