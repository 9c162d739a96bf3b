#include "link/protocol/routes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/containers.hpp"

namespace towline::link {
namespace {

class Planner {
 public:
  explicit Planner(const std::vector<Nic>& ours) : ours_(ours) {}

  [[nodiscard]] bool is_ours(const Ip& ip) const {
    return ip.is_loopback() ||
           std::ranges::any_of(ours_, [&](const Nic& nic) { return nic.address.ip == ip; });
  }

  // An address behind an interface of ours that is down or ruled out gets no route at all.
  void add_interface(const Nic& theirs) {
    const Ip& remote = theirs.address.ip;
    for (const Nic& nic : ours_) {
      if (nic.is_usable && nic.address.contains(remote)) {
        add(nic.name + ">" + theirs.name, Route::Kind::direct, {nic.address.ip, remote});
      }
    }
    if (is_beyond_our_subnets(remote)) routed_.push_back(theirs);
  }

  // Last, so that an interface which has a direct route gets no second one for its other family.
  void add_routed_interfaces() {
    for (const Nic& theirs : routed_) {
      const bool has_direct = std::ranges::any_of(routes_, [&](const Route& route) {
        return route.kind == Route::Kind::direct && route.name.ends_with(">" + theirs.name);
      });
      if (!has_direct) add(">" + theirs.name, Route::Kind::routed, {{}, theirs.address.ip});
    }
  }

  void add(const std::string& name, Route::Kind kind, const Path& path) {
    auto route = std::ranges::find(routes_, name, &Route::name);
    if (route == routes_.end()) route = routes_.insert(route, {name, kind});
    // A second address of the same interface would only race the first.
    if (std::ranges::count(route->paths, path.remote, &Path::remote) == 0) {
      route->paths.push_back(path);
    }
  }

  std::vector<Route> finish() && { return std::move(routes_); }

 private:
  [[nodiscard]] bool is_beyond_our_subnets(const Ip& ip) const {
    return !ip.is_link_local() &&
           std::ranges::none_of(ours_, [&](const Nic& nic) { return nic.address.contains(ip); });
  }

  const std::vector<Nic>& ours_;
  std::vector<Nic> routed_;
  std::vector<Route> routes_;
};

}  // namespace

bool Route::has(const Path& path) const {
  return std::ranges::any_of(paths, [&](const Path& each) {
    return each.remote == path.remote && (!each.local || !path.local || each.local == path.local);
  });
}

// Bridges such as docker0 have the same address on every host, so one of the peer's that is also
// ours is skipped. If all of them are, the peer is on this host.
std::vector<Route> plan_routes(const std::vector<Nic>& ours, const Whereabouts& peer) {
  Planner planner{ours};
  bool is_elsewhere = false;
  for (const Nic& theirs : peer.nics) {
    if (planner.is_ours(theirs.address.ip)) continue;
    is_elsewhere = true;
    planner.add_interface(theirs);
  }
  planner.add_routed_interfaces();

  bool has_fallback = false;
  for (const Ip& named : peer.host_addresses) {
    if (std::ranges::any_of(peer.nics, [&](const Nic& nic) { return nic.address.ip == named; })) {
      continue;
    }
    has_fallback = true;
    planner.add("name", Route::Kind::fallback, {{}, named});
  }
  const bool is_here = !is_elsewhere && (!peer.nics.empty() || peer.host.empty());
  if (is_here && !has_fallback) planner.add("name", Route::Kind::fallback, {{}, kLoopback});
  return std::move(planner).finish();
}

Round::Round(std::set<Ip> planned, const std::set<Ip>& proven, const std::map<Ip, Fault>& faults)
    : planned_(std::move(planned)), is_first_contact_(proven.empty()), faults_(faults) {
  std::ranges::set_intersection(planned_, proven, std::inserter(counted_, counted_.end()));
  has_proven_ = !counted_.empty();
  if (!has_proven_) counted_ = planned_;
}

bool Round::is_complete() const {
  return std::ranges::all_of(counted_, [&](const Ip& ip) { return faults_.contains(ip); });
}

bool Round::has_answer() const {
  using enum Fault::Kind;
  return count(refused) + count(wrong_key) + count(incompatible) > 0;
}

std::size_t Round::count(Fault::Kind kind) const {
  return static_cast<std::size_t>(std::ranges::count_if(counted_, [&](const Ip& ip) {
    const Fault* fault = find_in(faults_, ip);
    return (fault != nullptr ? fault->kind : Fault::Kind::silent) == kind;
  }));
}

// A peer that we have known is given up only on the word of all its addresses. At first contact,
// one answer outweighs any silence, since some advertised addresses always lead nowhere.
Fault::Kind Round::prevailing_kind() const {
  using enum Fault::Kind;
  const std::size_t answers = count(refused) + count(wrong_key) + count(incompatible);
  if (is_first_contact_ || answers == counted_.size()) {
    for (const Fault::Kind kind : {wrong_key, incompatible, refused}) {
      if (count(kind) > 0) return kind;
    }
  }
  return count(silent) > 0 && count(broken) == 0 ? silent : broken;
}

Round::Verdict Round::judge(const Whereabouts& peer) const {
  using enum Fault::Kind;
  Verdict verdict{{prevailing_kind(), peer.host_trouble}};
  std::string& text = verdict.fault.detail;
  for (const Ip& ip : planned_) {
    const Fault* fault = find_in(faults_, ip);
    const bool is_only_named = planned_.size() == 1 && !peer.host.empty() &&
                               (ip.is_loopback() || peer.host_addresses == std::vector{ip});
    text +=
        fmt::format("{}{}: {}", text.empty() ? "" : "; ",
                    is_only_named ? fmt::format("{}:{}", peer.host, peer.port) : ip.text(peer.port),
                    fault != nullptr ? fault->detail : "no answer yet");
  }
  if (planned_.empty() && !peer.nics.empty()) {
    text += text.empty() ? "" : "; ";
    text += "no interface that is up and allowed here leads to";
    for (const Nic& nic : peer.nics) text += " " + nic.address.ip.text();
  }

  const Fault::Kind kind = verdict.fault.kind;
  const bool is_answer = kind == refused || kind == wrong_key || kind == incompatible;
  verdict.is_certain =
      is_answer && (is_first_contact_ ? kind != refused || count(silent) == 0 : has_proven_);
  return verdict;
}

}  // namespace towline::link
