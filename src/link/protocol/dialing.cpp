// Which routes a link has, and when each is tried. Only the dialer builds lanes. An acceptor uses
// its routes to knock, and only while it has no lane.
#include <algorithm>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "base/ids.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr Duration kFirstBackoff = 4ms;
constexpr Duration kFirstKnock = 64ms;  // A live dialer is usually back by then.
constexpr Duration kLongestBackoff = 2s;
// After one address has answered, how long the silent ones have. It outlasts one lost SYN.
constexpr Duration kVerdictPatience = 1500ms;
// An address beyond our subnets that has never answered is tried this much less often.
constexpr int kLongShotIntervals = 12;
constexpr int kMostSlowHandshakes = 1000;

Slot slot_at(std::size_t index) { return Slot{static_cast<std::uint8_t>(index)}; }

bool has_lane_in(const std::vector<Lane*>& lanes, Slot slot) {
  return std::ranges::count(lanes, slot, &Lane::slot) > 0;
}

// A route keeps its slot by its name. So does a lane that was dialed by the peer's name, once that
// turns out to be one of its interfaces.
Link::Dialing* place_for(const Route& route, const std::vector<Route>& plan, Link& link) {
  for (Link::Dialing& each : link.routes) {
    if (each.route.name == route.name) return &each;
  }
  for (const Lane* lane : link.is_dialer ? link.open : std::vector<Lane*>{}) {
    Link::Dialing& own = link.routes.at(raw(lane->slot));
    if (route.has(lane->path) && std::ranges::count(plan, own.route.name, &Route::name) == 0) {
      return &own;
    }
  }
  Link::Dialing fresh;
  if (const auto retries = link.options.recovery.retries) fresh.tries_left = *retries + 1ULL;
  if (link.routes.size() < kMostRoutes) return &link.routes.emplace_back(fresh);
  const auto vacant =
      std::ranges::find_if(link.routes, [](const auto& each) { return each.route.paths.empty(); });
  return vacant != link.routes.end() ? &(*vacant = fresh) : nullptr;
}

Round round_of(const Link& link) {
  std::set<Ip> planned;
  for (const Link::Dialing& each : link.routes) {
    for (const Path& path : each.route.paths) planned.insert(path.remote);
  }
  std::set<Ip> proven;
  for (const auto& [slot, history] : link.histories) proven.insert(history.status.remote);
  return {std::move(planned), proven, link.faults};
}

}  // namespace

void Endpoint::on_interfaces(Instant now, Result<std::vector<Nic>> nics) {
  if (const bool lacked = std::exchange(lacks_nics_, !nics); !nics && !lacked) {
    for (const auto& [id, link] : links_) {
      announce(Event::Kind::lane_down, link,
               {{}, "lanes cannot be rebuilt: " + nics.error().message});
    }
  }
  if (!nics || *nics == nics_) return;
  nics_ = *std::move(nics);
  advertised_ = {advertised_.revision + 1};
  std::ranges::copy_if(nics_, std::back_inserter(advertised_.nics), &Nic::is_usable);
  for (auto& [id, link] : links_) {
    for (Lane* lane : link.open) tell_addresses(*lane);
    replan(now, link);
  }
}

void Endpoint::tell_addresses(Lane& lane) {
  const Link& link = *lane.link;
  if (link.has_one_lane_only() || (link.is_dialer && policy_.own_port == 0)) return;
  encode(advertised_, lane.control);
  request_flush(lane);
}

void Endpoint::on_addresses(Instant now, Link& link, const Addresses& addresses) {
  if (!link.peer || (link.told && addresses.revision < link.told->revision)) return;
  link.told = addresses;
  link.peer->nics = addresses.nics;
  replan(now, link);
}

void Endpoint::on_located(Instant now, LinkId id, std::expected<Whereabouts, Fault> peer) {
  Link* link = find_in(links_, id);
  if (link == nullptr || !link->is_cut_off()) return;
  timers_.erase({id, Timer::lookup});
  if (!peer) {
    announce(Event::Kind::interrupted, *link, peer.error());
    return dial_again(now, *link);
  }
  // Either list may be the newer one.
  for (const Nic& nic : link->told.value_or(Addresses{}).nics) {
    if (std::ranges::count(peer->nics, nic) == 0) peer->nics.push_back(nic);
  }
  link->peer = *std::move(peer);
  replan(now, *link);
  timers_.erase({id, Timer::dial});
  try_routes(now, *link);
}

void Endpoint::replan(Instant now, Link& link) {
  if (!link.peer) return;
  const std::vector<Route> plan = plan_routes(nics_, *link.peer);
  bool has_changed = false;
  for (const Route& route : plan) {
    Link::Dialing* place = place_for(route, plan, link);
    if (place == nullptr) continue;
    if (place->route.paths != route.paths) {
      place->next_try = now;
      has_changed = true;
    }
    place->route = route;
  }
  for (Link::Dialing& each : link.routes) {
    if (each.route.paths.empty() || std::ranges::count(plan, each.route.name, &Route::name) > 0) {
      continue;
    }
    each.route.paths.clear();
    has_changed = true;
  }
  if (has_changed) timers_.set({link.id, Timer::dial}, now);
}

// A lane whose address is gone need not wait for its heartbeats to stop. The last one may: it could
// be all that tells us of new addresses.
void Endpoint::drop_misfits(Instant now, Link& link) {
  const auto is_misfit = [&](const Lane* lane) {
    return !link.routes.at(raw(lane->slot)).route.has(lane->path);
  };
  for (Lane* attempt : std::vector{link.attempts}) {
    if (is_misfit(attempt)) retire_lane(*attempt, Action::Kind::drop);
  }
  greet(link);
  if (!link.is_dialer || std::ranges::all_of(link.open, is_misfit)) return;
  for (Lane* lane : std::vector{link.open}) {
    if (is_misfit(lane)) on_lane_broken(now, *lane, {{}, "its interface or address is gone"});
  }
}

void Endpoint::on_dial_due(Instant now, Link& link) {
  if (!link.is_cut_off() || !link.needs_locating) return try_routes(now, link);
  if (timers_.contains({link.id, Timer::lookup})) return;
  timers_.set({link.id, Timer::lookup}, now + link.options.handshake_timeout);
  actions_.push_back({.kind = Action::Kind::locate, .link = link.id});
}

void Endpoint::try_routes(Instant now, Link& link) {
  if (!link.peer) return;
  drop_misfits(now, link);
  if (link.is_cut_off()) {
    for (std::size_t index = 0; index < link.routes.size(); ++index) {
      try_route(now, link, slot_at(index));
    }
    if (!link.attempts.empty()) return;
    dial_again(now, link);
    return judge_round(now, link, false);
  }
  if (!link.is_dialer || link.has_one_lane_only()) return;

  Deadline next;
  for (std::size_t index = 0; index < link.routes.size(); ++index) {
    const Slot slot = slot_at(index);
    Link::Dialing& each = link.routes[index];
    if (each.route.paths.empty() || each.route.kind == Route::Kind::fallback ||
        each.tries_left == 0U || has_lane_in(link.open, slot)) {
      continue;
    }
    if (each.next_try <= now && !has_lane_in(link.attempts, slot)) {
      const bool is_long_shot =
          each.route.kind == Route::Kind::routed && !link.histories.contains(slot);
      const Duration pause =
          link.options.recovery.interval * (is_long_shot ? kLongShotIntervals : 1);
      each.next_try = now + random_.between(pause * 9 / 10, pause);
      if (each.tries_left) --*each.tries_left;
      try_route(now, link, slot);
    }
    if (!has_lane_in(link.attempts, slot)) next = earliest({next, each.next_try});
  }
  if (next) timers_.set({link.id, Timer::dial}, *next);
}

// TCP's own backoff would outlast an outage, so an attempt that gets no answer makes way for
// another.
void Endpoint::try_route(Instant now, Link& link, Slot slot) {
  const DialOptions& options = link.options;
  const Duration patience = link.has_opened()
                                ? std::min(options.recovery.interval, options.handshake_timeout)
                                : options.handshake_timeout;
  for (const Path& path : link.routes.at(raw(slot)).route.paths) {
    if (std::ranges::any_of(link.attempts, [&](const Lane* each) {
          return each->slot == slot && each->path.remote == path.remote;
        })) {
      continue;
    }
    Lane& lane = add_lane(now + patience, Lane::Phase::connecting);
    lane.link = &link;
    lane.slot = slot;
    lane.path = path;
    link.attempts.push_back(&lane);
    actions_.push_back({.kind = Action::Kind::connect,
                        .lane = lane.id,
                        .to = std::make_shared<const Action::Destination>(
                            Action::Destination{path, link.peer->port, link.peer->credential})});
  }
}

void Endpoint::on_attempt_failed(Instant now, Lane& lane, const Fault& fault) {
  Link& link = *lane.link;
  const Slot slot = lane.slot;
  const Ip remote = lane.path.remote;
  if (fault.kind == Fault::Kind::silent && lane.phase != Lane::Phase::connecting) {
    link.slow_handshakes = std::min(link.slow_handshakes + 1, kMostSlowHandshakes);
  }
  retire_lane(lane, Action::Kind::drop);
  greet(link);
  dial_again(now, link);
  if (link.is_cut_off()) {
    link.faults[remote] = fault;
    return judge_round(now, link, false);
  }

  Link::Dialing& dialing = link.routes.at(raw(slot));
  const bool should_work =
      dialing.route.kind == Route::Kind::direct || link.histories.contains(slot);
  if (!should_work || has_lane_in(link.attempts, slot)) return;
  const std::string report =
      fmt::format("the lane to {} cannot be built: {}{}", remote.text(), fault.detail,
                  dialing.tries_left == 0U ? "; it stays down, since no retries are left" : "");
  if (std::exchange(dialing.reported, report) != report) {
    announce(Event::Kind::lane_down, link, {fault.kind, report});
  }
}

void Endpoint::judge_round(Instant now, Link& link, bool is_overdue) {
  const Round round = round_of(link);
  const bool is_shaking_hands = std::ranges::any_of(link.attempts, [&](const Lane* each) {
    return each->phase != Lane::Phase::connecting && !link.faults.contains(each->path.remote);
  });
  if (is_shaking_hands || (!round.is_complete() && !is_overdue)) {
    if (round.has_answer() && !timers_.contains({link.id, Timer::verdict})) {
      timers_.set({link.id, Timer::verdict}, now + kVerdictPatience);
    }
    return;
  }
  const Round::Verdict verdict = round.judge(*link.peer);
  link.faults.clear();
  timers_.erase({link.id, Timer::verdict});
  link.last_verdict = verdict.fault.detail;
  if (verdict.is_certain && policy_.peers_never_restart) return lose(link, verdict.fault);
  announce(Event::Kind::interrupted, link, verdict.fault);
}

void Endpoint::give_up(Link& link) {
  if (link.last_verdict.empty() && link.peer) {
    link.last_verdict = round_of(link).judge(*link.peer).fault.detail;
  }
  lose(link,
       {Fault::Kind::silent, fmt::format("the peer was out of reach for {} ({})",
                                         format_duration(policy_.linger), link.last_verdict)});
}

void Endpoint::dial_again(Instant now, Link& link) {
  if (!link.is_cut_off()) return timers_.set({link.id, Timer::dial}, now + kFirstBackoff);
  if (timers_.contains({link.id, Timer::dial})) return;
  const Duration longest = std::min(kLongestBackoff, link.options.recovery.interval / 2);
  const Duration least = link.is_dialer ? kFirstBackoff : kFirstKnock;
  link.backoff = std::max(std::min(link.backoff * 2, longest), least);
  timers_.set({link.id, Timer::dial}, now + random_.between(link.backoff / 2, link.backoff));
}

}  // namespace towline::link
