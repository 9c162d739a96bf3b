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
      if (!has_direct || theirs.name.empty()) {
        add(">" + theirs.name, Route::Kind::routed, {{}, theirs.address.ip});
      }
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

std::size_t count(const Round& round, const std::set<Ip>& among, Fault::Kind kind) {
  return static_cast<std::size_t>(std::ranges::count_if(round.faults, [&](const auto& entry) {
    return entry.second.kind == kind && among.contains(entry.first);
  }));
}

std::size_t answers_from(const Round& round, const std::set<Ip>& among) {
  using enum Fault::Kind;
  return count(round, among, refused) + count(round, among, wrong_key) +
         count(round, among, incompatible);
}

std::string list_faults(const Round& round, const Whereabouts& peer) {
  std::string text = peer.host_trouble;
  const auto add = [&](const std::string& where, std::string_view what) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", where, what);
  };
  for (const Ip& ip : round.planned) {
    const Fault* fault = find_in(round.faults, ip);
    const bool is_only_named = round.planned.size() == 1 && !peer.host.empty() &&
                               (ip.is_loopback() || peer.host_addresses == std::vector{ip});
    add(is_only_named ? fmt::format("{}:{}", peer.host, peer.port) : ip.text(peer.port),
        fault != nullptr ? fault->detail : "no answer yet");
  }
  for (const Ip& ip : round.blocked) {
    add(ip.text(peer.port), "the interface that leads there is down or ruled out");
  }
  return text.empty() ? "none of its addresses can be reached from here" : text;
}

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
  const auto is_ours = [&](const Nic& nic) { return planner.is_ours(nic.address.ip); };
  // Its other addresses are then merely out of date. The claim alone could be a cloned machine's.
  if (peer.claims_our_host && std::ranges::any_of(peer.nics, is_ours)) {
    return {{"name", Route::Kind::fallback, {{{}, kLoopback}}}};
  }
  bool is_elsewhere = false;
  for (const Nic& theirs : peer.nics) {
    if (is_ours(theirs)) continue;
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

std::set<Ip> blocked_addresses(const std::vector<Nic>& ours, const Whereabouts& peer) {
  std::set<Ip> blocked;
  for (const Nic& theirs : peer.nics) {
    const Ip& ip = theirs.address.ip;
    const auto leads_there = [&](const Nic& nic) { return nic.address.contains(ip); };
    const auto can_dial = [&](const Nic& nic) { return nic.is_usable && leads_there(nic); };
    if (!Planner{ours}.is_ours(ip) && std::ranges::any_of(ours, leads_there) &&
        std::ranges::none_of(ours, can_dial)) {
      blocked.insert(ip);
    }
  }
  return blocked;
}

bool Round::is_complete() const {
  const auto is_proven = [&](const Ip& ip) { return proven.contains(ip); };
  const bool knows_any = std::ranges::any_of(planned, is_proven);
  return std::ranges::all_of(
      planned, [&](const Ip& ip) { return faults.contains(ip) || (knows_any && !is_proven(ip)); });
}

bool Round::has_answer() const { return answers_from(*this, planned) > 0; }

// A peer that we have known is given up only on the word of every address that has had a lane. At
// first contact one answer outweighs any silence, since some addresses always lead nowhere; but a
// refusal is certain only if no address is left that might do better.
Round::Verdict Round::judge(const Whereabouts& peer) const {
  using enum Fault::Kind;
  const bool is_first_contact = proven.empty();
  const std::set<Ip>& witnesses = is_first_contact ? planned : proven;
  const bool have_all_answered = answers_from(*this, witnesses) == witnesses.size();
  const std::string detail = list_faults(*this, peer);

  for (const Fault::Kind kind : {wrong_key, incompatible, refused}) {
    if (count(*this, witnesses, kind) == 0) continue;
    if (is_first_contact) {
      return {{kind, detail}, kind != refused || (have_all_answered && blocked.empty())};
    }
    if (have_all_answered) return {{kind, detail}, true};
  }
  const bool is_nowhere = is_first_contact && planned.empty() && peer.nics.empty();
  const bool is_silent = !planned.empty() && count(*this, planned, broken) == 0;
  return {{is_silent ? silent : broken, detail}, is_nowhere};
}

}  // namespace towline::link
