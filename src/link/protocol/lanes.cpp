// How the endpoint opens, watches and ends lanes.
#include <algorithm>

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr int kSilentHeartbeats = 3;

std::string describe(const Path& path) {
  return fmt::format("the lane from {} to {}", path.local.value_or(Ip{}).text(),
                     path.remote.text());
}

void add_to(LaneStatus& status, const Lane& lane) {
  status.bytes_sent += lane.bytes_sent;
  status.bytes_received += lane.bytes_received;
  status.round_trip = lane.flight.round_trip();
}

// True if the route has had a lane before.
bool record_opening(Link& link, const Lane& lane) {
  const auto [entry, is_first] = link.histories.try_emplace(lane.slot);
  Link::History& history = entry->second;
  history.generation = lane.generation;
  history.status.local = lane.path.local.value_or(Ip{});
  history.status.remote = lane.path.remote;
  history.status.recoveries += is_first ? 0 : 1;
  if (link.is_dialer) {
    Link::Dialing& dialing = link.routes.at(raw(lane.slot));
    dialing.tries_left = link.options.recovery.retries;
    dialing.next_try = {};
    dialing.reported.clear();
  }
  return !is_first;
}

// Attempts that `opened` has made pointless. One that has said Hello may be a lane at the peer.
bool is_superseded(const Link& link, const Lane& attempt, const Lane& opened) {
  return !link.is_dialer || link.has_one_lane_only() || attempt.slot == opened.slot ||
         (attempt.phase != Lane::Phase::greeting &&
          link.routes.at(raw(attempt.slot)).route.kind == Route::Kind::fallback);
}

}  // namespace

Lane& Endpoint::add_lane(Instant give_up_at, Lane::Phase phase) {
  const LaneId id{++last_id_};
  Lane& lane = lanes_[id];
  lane.id = id;
  lane.phase = phase;
  lane_checks_.set(id, lane.check_at = give_up_at);
  return lane;
}

Result<> Endpoint::open_lane(Instant now, Lane& lane, std::uint16_t version,
                             std::uint64_t received) {
  Link& link = *lane.link;
  if (!link.has_opened()) announce(Event::Kind::opened, link);
  if (link.has_opened() && link.is_cut_off()) announce(Event::Kind::resumed, link);
  link.version = version;
  for (std::size_t index = 0; index < link.streams_in_use().size(); ++index) {
    link.streams[index].outbox.set_window(window_of(version));
    link.streams[index].inbox.set_window(window_of(version));
  }

  // The dialer has given up on the route's old lane, however alive it looks from here.
  const auto old = std::ranges::find(link.open, lane.slot, &Lane::slot);
  if (old != link.open.end()) {
    rescue(**old);
    retire_lane(**old, Action::Kind::drop);
  }
  std::erase(link.attempts, &lane);
  latest_attempts_.erase(lane.id);
  for (Lane* attempt : std::vector{link.attempts}) {
    check_by(*attempt, now + link.options.recovery.interval);  // A first one had longer.
    if (is_superseded(link, *attempt, lane)) retire_lane(*attempt, Action::Kind::drop);
  }
  if (record_opening(link, lane)) {
    announce(Event::Kind::lane_up, link, {{}, describe(lane.path) + " is back"});
    events_.back().is_about_only_lane = link.histories.size() == 1;
  }

  lane.phase = Lane::Phase::open;
  link.open.push_back(&lane);
  if (link.favourite == nullptr) link.favourite = &lane;
  link.is_striped = link.is_striped || link.open.size() > 1;
  link.backoff = {};
  link.slow_handshakes = 0;
  link.faults.clear();
  using enum Timer;
  for (const Timer timer : {linger, lookup, verdict}) timers_.erase({link.id, timer});
  timers_.set({link.id, dial}, now);

  tell_addresses(lane);
  for (Lane* each : link.open) {  // The others may have gone without receipts so far.
    each->heartbeat_due = now;
    check_by(*each, now);
  }
  greet(link);
  TRY(link.stream(Channel::ordinary).outbox.acknowledge(received));
  finish_if_closed(link);
  return {};
}

void Endpoint::check_by(Lane& lane, Deadline when) {
  if (when && *when < lane.check_at) lane_checks_.set(lane.id, lane.check_at = *when);
}

void Endpoint::on_lane_due(Instant now, Lane& lane) {
  using enum Fault::Kind;
  if (!lane.is_open()) return on_lane_failed(now, lane.id, {silent, "no answer in time"});
  const Link& link = *lane.link;
  const Instant silent_at = lane.last_heard + (kSilentHeartbeats * link.options.heartbeat);
  if (silent_at <= now) return on_lane_broken(now, lane, {silent, "its heartbeats stopped"});

  const auto stalls_at = [&] {
    return link.open.size() > 1 ? lane.flight.stalls_at() : Deadline{};
  };
  if (is_due(stalls_at(), now)) rescue(lane);
  if (lane.heartbeat_due <= now || is_due(lane.receipt_due, now)) {
    lane.heartbeat_due = now + link.options.heartbeat;
    lane.receipt_due.reset();
    lane.must_ack = true;
    request_flush(lane);
  }
  lane.flight.forget_old_speed(now);
  dispatch(*lane.link);
  lane.check_at = Instant::max();
  check_by(lane, earliest({silent_at, lane.heartbeat_due, lane.receipt_due, stalls_at()}));
}

void Endpoint::on_lane_failed(Instant now, LaneId id, const Fault& fault) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  if (lane->link == nullptr) return retire_lane(*lane, Action::Kind::drop);
  lane->is_open() ? on_lane_broken(now, *lane, fault) : on_attempt_failed(now, *lane, fault);
}

void Endpoint::on_lane_broken(Instant now, Lane& lane, const Fault& fault) {
  Link& link = *lane.link;
  const LaneDown notice{lane.generation};
  const std::string remote = lane.path.remote.text();
  std::string report = fmt::format("{} failed: {}", describe(lane.path), fault.detail);
  if (link.is_dialer && link.options.recovery.retries == 0U && link.open.size() > 1) {
    report += "; it stays down, since no retries are allowed";
  }
  rescue(lane);
  retire_lane(lane, Action::Kind::drop);
  announce(Event::Kind::lane_down, link, {fault.kind, report});
  events_.back().is_about_only_lane = link.histories.size() == 1;

  for (Lane* other : link.open) {
    encode(notice, other->control);
    request_flush(*other);
  }
  if (link.is_cut_off()) {
    replan(now, link);
    link.cut_off_at = now;
    link.fell_silent = fault.kind == Fault::Kind::silent;
    link.last_verdict = fmt::format("{}: {}", remote, fault.detail);
    announce(Event::Kind::interrupted, link, {fault.kind, link.last_verdict});
    if (!link.is_dialer || policy_.peers_never_restart) {
      timers_.set({link.id, Timer::linger}, now + policy_.linger);
    }
  }
  timers_.erase({link.id, Timer::dial});
  dial_again(now, link);
}

void Endpoint::retire_lane(Lane& lane, Action::Kind how) {
  if (Link* link = lane.link) {
    if (lane.is_open()) add_to(link->histories.at(lane.slot).status, lane);
    if (link->favourite == &lane) link->favourite = nullptr;
    std::erase(link->open, &lane);
    std::erase(link->attempts, &lane);
  }
  const LaneId id = lane.id;
  actions_.push_back({.kind = how, .lane = id, .last_bytes = std::move(lane.control)});
  latest_attempts_.erase(id);
  lane_checks_.erase(id);
  lanes_.erase(id);
}

std::vector<LaneStatus> Endpoint::lanes_of(LinkId id) const {
  const Link* link = find_in(links_, id);
  if (link == nullptr) return {};
  std::vector<LaneStatus> all;
  for (const auto& [slot, history] : link->histories) {
    LaneStatus& status = all.emplace_back(history.status);
    const auto lane = std::ranges::find(link->open, slot, &Lane::slot);
    if (lane == link->open.end()) continue;
    add_to(status, **lane);
    status.state =
        (*lane)->flight.is_stalled() ? LaneStatus::State::stalled : LaneStatus::State::up;
  }
  return all;
}

}  // namespace towline::link
