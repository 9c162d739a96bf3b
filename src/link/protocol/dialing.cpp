// When each of a link's routes is tried. Only the dialer builds lanes. An acceptor uses
// its routes to knock, and only while it has no lane.
#include <algorithm>

#include "base/duration.hpp"
#include "base/ids.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr Duration kFirstBackoff = 4ms;
constexpr Duration kFirstKnock = 64ms;  // A live dialer is usually back by then.
constexpr Duration kComebackTime = 500ms;
constexpr Duration kLongestBackoff = 2s;
// After one address has answered, how long the silent ones have. It outlasts one lost SYN.
constexpr Duration kVerdictPatience = 1500ms;
// An address beyond our subnets that has never answered is tried this much less often.
constexpr int kLongShotIntervals = 12;
// With this many attempts under way, a link's second lane waits: this long at a time.
constexpr std::size_t kCrowd = 8;
constexpr Duration kStagger = 250ms;
constexpr int kMostSlowHandshakes = 1000;

Slot slot_at(std::size_t index) { return Slot{static_cast<std::uint8_t>(index)}; }

bool has_lane_in(const std::vector<Lane*>& lanes, Slot slot) {
  return std::ranges::count(lanes, slot, &Lane::slot) > 0;
}

bool is_promising(Instant now, const Lane& attempt) {
  return attempt.phase != Lane::Phase::connecting || now < attempt.dialed_at + kStagger;
}

Round round_of(const Link& link, const std::vector<Nic>& ours) {
  Round round{.blocked = blocked_addresses(ours, *link.peer), .faults = link.faults};
  for (const Link::Dialing& each : link.routes) {
    for (const Path& path : each.route.paths) round.planned.insert(path.remote);
  }
  for (const auto& [slot, history] : link.histories) round.proven.insert(history.status.remote);
  return round;
}

// A firewall may refuse every knock. So that means death only if the dialer's host also ended the
// lanes, and the dialer has had time to come back.
bool believes_refusals(Instant now, const Link& link) {
  return link.is_dialer || (!link.fell_silent && now >= link.cut_off_at + kComebackTime);
}

}  // namespace

void Endpoint::on_dial_due(Instant now, Link& link) {
  if (!link.is_cut_off() || !link.needs_locating) return try_routes(now, link);
  if (timers_.contains({link.id, Timer::lookup})) return;
  timers_.set({link.id, Timer::lookup}, now + link.options.handshake_timeout);
  actions_.push_back({.kind = Action::Kind::locate, .link = link.id});
}

void Endpoint::try_routes(Instant now, Link& link) {
  if (!link.peer) return;
  drop_misfits(now, link);
  if (link.is_cut_off()) return try_every_route(now, link);
  if (!link.is_dialer || link.has_one_lane_only()) return;

  Deadline next;
  for (std::size_t index = 0; index < link.routes.size(); ++index) {
    next = earliest({next, mend_route(now, link, slot_at(index))});
  }
  if (next) timers_.set({link.id, Timer::dial}, *next);
}

void Endpoint::try_every_route(Instant now, Link& link) {
  const bool is_first_round = !link.has_opened() && link.backoff == 0s;
  const auto is_hopeful = [&](const Lane* attempt) { return is_promising(now, *attempt); };
  for (std::size_t index = 0; index < link.routes.size(); ++index) {
    if (is_first_round && std::ranges::any_of(link.attempts, is_hopeful) && is_crowded(now)) {
      return timers_.set({link.id, Timer::dial}, now + kStagger);
    }
    try_route(now, link, slot_at(index));
  }
  if (!link.attempts.empty()) return;
  dial_again(now, link);
  judge_round(now, link, false);
}

// Gives when to come again, unless an attempt is under way.
Deadline Endpoint::mend_route(Instant now, Link& link, Slot slot) {
  Link::Dialing& dialing = link.routes.at(raw(slot));
  const Route& route = dialing.route;
  if (route.paths.empty() || route.kind == Route::Kind::fallback || dialing.tries_left == 0U ||
      has_lane_in(link.open, slot) || has_lane_in(link.attempts, slot)) {
    return std::nullopt;
  }
  if (dialing.next_try > now) return dialing.next_try;
  const bool is_new = !link.histories.contains(slot);
  if (is_new && is_crowded(now)) return now + kStagger;

  const int intervals = is_new && route.kind == Route::Kind::routed ? kLongShotIntervals : 1;
  const Duration pause = intervals * link.options.recovery.interval;
  dialing.next_try = now + random_.between(pause * 9 / 10, pause);
  if (dialing.tries_left) --*dialing.tries_left;
  try_route(now, link, slot);
  return std::nullopt;
}

// Whoever dials many peers at once, as an MPI rank does, first gets one lane to each. All the
// handshakes together would take so long that they time out.
bool Endpoint::is_crowded(Instant now) {
  std::size_t promising = 0;
  for (auto id = latest_attempts_.begin(); id != latest_attempts_.end() && promising < kCrowd;) {
    const bool counts = is_promising(now, lanes_.at(*id));
    promising += counts ? 1 : 0;
    id = counts ? std::next(id) : latest_attempts_.erase(id);
  }
  return promising == kCrowd;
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
    lane.dialed_at = now;
    link.attempts.push_back(&lane);
    latest_attempts_.insert(lane.id);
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
    // A dialer keeps our key only as long as the link.
    if (!link.is_dialer && fault.kind == Fault::Kind::wrong_key) {
      link.faults[remote].detail = "the peer no longer knows this link";
    }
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
  const Round round = round_of(link, nics_);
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
  if (verdict.is_certain && policy_.peers_never_restart && believes_refusals(now, link)) {
    return lose(link, verdict.fault);
  }
  announce(Event::Kind::interrupted, link, verdict.fault);
}

void Endpoint::give_up(Link& link) {
  if (link.last_verdict.empty() && link.peer) {
    link.last_verdict = round_of(link, nics_).judge(*link.peer).fault.detail;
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
