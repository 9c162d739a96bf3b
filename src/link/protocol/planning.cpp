// Keeps each link's routes in step with the addresses of both ends.
#include <algorithm>

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

std::optional<std::uint64_t> tries_for_new_route(const Link& link) {
  const auto retries = link.options.recovery.retries;
  return retries ? std::optional<std::uint64_t>{*retries + 1ULL} : std::nullopt;
}

// A route keeps its slot by its name, and takes over that of a provisional one that it turns out
// to be.
Link::Dialing* place_for(const Route& route, const std::vector<Route>& plan, Link& link) {
  for (Link::Dialing& each : link.routes) {
    if (each.route.name == route.name) return &each;
  }
  for (std::size_t index = 0; index < link.routes.size(); ++index) {
    const Route& old = link.routes[index].route;
    if (!old.is_provisional() || std::ranges::count(plan, old.name, &Route::name) > 0) continue;
    const auto lane =
        std::ranges::find(link.open, Slot{static_cast<std::uint8_t>(index)}, &Lane::slot);
    const auto is_on_route = [&](const Path& path) { return route.has(path); };
    if (link.is_dialer && lane != link.open.end() ? is_on_route((*lane)->path)
                                                  : std::ranges::any_of(old.paths, is_on_route)) {
      return &link.routes[index];
    }
  }
  const Link::Dialing fresh{.tries_left = tries_for_new_route(link)};
  if (link.routes.size() < kMostRoutes) return &link.routes.emplace_back(fresh);
  const auto vacant =
      std::ranges::find_if(link.routes, [](const auto& each) { return each.route.paths.empty(); });
  return vacant != link.routes.end() ? &(*vacant = fresh) : nullptr;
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
  // News of an interface's return may find no lane to come by, so those that have left are kept.
  for (Nic& old : std::exchange(link.peer->nics, addresses.nics)) {
    const bool has_left = std::ranges::count(addresses.nics, old.name, &Nic::name) == 0;
    if (!has_left || old.name.empty() || link.peer->nics.size() >= kMostAddresses) continue;
    old.is_usable = false;
    link.peer->nics.push_back(std::move(old));
  }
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
  Whereabouts peer = *link.peer;
  if (!link.is_cut_off()) std::erase_if(peer.nics, [](const Nic& nic) { return !nic.is_usable; });
  const std::vector<Route> plan = plan_routes(nics_, peer);
  bool has_changed = false;
  for (const Route& route : plan) {
    Link::Dialing* place = place_for(route, plan, link);
    if (place == nullptr) continue;
    if (place->route.paths != route.paths) {
      const auto has_worked = [&](const auto& entry) {
        return route.has({entry.second.status.local, entry.second.status.remote});
      };
      if (std::ranges::none_of(link.histories, has_worked)) {
        place->tries_left = tries_for_new_route(link);
      }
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

}  // namespace towline::link
