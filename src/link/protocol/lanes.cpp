// How the endpoint builds, watches and replaces lanes. Only the dialer ever dials.
#include <algorithm>

#include "base/containers.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr Duration kFirstBackoff = 4ms;
constexpr Duration kLongestBackoff = 2s;
constexpr Duration kHelloTimeout = 10s;
constexpr Duration kShortestHeartbeat = 10ms;
constexpr int kSilentHeartbeats = 3;

}  // namespace

Endpoint::Lane& Endpoint::add_lane(Instant give_up_at, Lane::Phase phase) {
  const LaneId id{++last_id_};
  Lane& lane = lanes_[id];
  lane.id = id;
  lane.phase = phase;
  lane_checks_.set(id, give_up_at);
  return lane;
}

void Endpoint::connect(Instant now, Link& link) {
  Lane& lane = add_lane(now + link.options.handshake_timeout, Lane::Phase::connecting);
  lane.link = link.id;
  link.lane = lane.id;
  actions_.push_back({Action::Kind::connect, lane.id, {}});
}

void Endpoint::on_connected(LaneId id) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  Link& link = links_.at(*lane->link);
  lane->phase = Lane::Phase::greeting;
  encode(Hello{.dialer = link.dialer,
               .acceptor = link.acceptor,
               .generation = ++link.generation,
               .received = link.inbox.acknowledge(),
               .heartbeat_ms = static_cast<std::uint32_t>(link.options.heartbeat / 1ms)},
         lane->control);
  request_flush(*lane);
}

LaneId Endpoint::on_accepted(Instant now, Role role) {
  Lane& lane = add_lane(now + kHelloTimeout, Lane::Phase::greeting);
  lane.role = role;
  return lane.id;
}

// A dialer sends nothing before it has been welcomed. So a Hello without our cookie may be repeated
// freely, to us or to our successor.
Result<> Endpoint::on_hello(Instant now, Lane& lane, const Hello& hello) {
  const std::uint16_t version = std::min(hello.newest_version, kNewestVersion);
  const LinkId* known = find_in(accepted_, std::pair{lane.role, hello.dialer});
  Link* link = known != nullptr ? &links_.at(*known) : nullptr;
  const bool is_new = link == nullptr;

  if (version < std::max(hello.oldest_version, kOldestVersion)) {
    reject(lane, Reject::Reason::no_common_version);
    return {};
  }
  if (hello.acceptor != Cookie{} && (is_new || link->acceptor != hello.acceptor)) {
    reject(lane, Reject::Reason::unknown_link);
    return {};
  }
  if (!is_new && hello.generation <= link->generation) {
    reject(lane, Reject::Reason::stale);
    return {};
  }

  if (is_new) {
    const LinkId id{++last_id_};
    link = &links_[id];
    link->id = id;
    link->role = lane.role;
    link->dialer = hello.dialer;
    link->acceptor = Cookie{random_.nonzero()};
    accepted_[{lane.role, hello.dialer}] = id;
  }
  // The dialer has given up on the old lane, however alive it looks from here.
  if (link->lane) retire_lane(*link->lane, Action::Kind::drop);
  link->generation = hello.generation;
  link->options.heartbeat = std::max<Duration>(hello.heartbeat_ms * 1ms, kShortestHeartbeat);
  encode(Welcome{version, link->acceptor, link->inbox.acknowledge()}, lane.control);
  announce(is_new ? Event::Kind::opened : Event::Kind::resumed, *link);
  return open_lane(now, lane, *link, hello.received);
}

Result<> Endpoint::on_welcome(Instant now, Lane& lane, Link& link, const Welcome& welcome) {
  if (welcome.version < kOldestVersion || welcome.version > kNewestVersion) {
    return fail("the peer chose version {} of the link protocol, which we lack", welcome.version);
  }
  const bool is_new = std::exchange(link.acceptor, welcome.acceptor) == Cookie{};
  link.backoff = {};
  announce(is_new ? Event::Kind::opened : Event::Kind::resumed, link);
  return open_lane(now, lane, link, welcome.received);
}

Result<> Endpoint::open_lane(Instant now, Lane& lane, Link& link, std::uint64_t received) {
  lane.phase = Lane::Phase::open;
  lane.link = link.id;
  link.lane = lane.id;
  laneless_.erase(link.id);
  lane_checks_.set(lane.id, now + link.options.heartbeat);
  link.outbox.rewind();
  TRY(link.outbox.acknowledge(received));
  request_flush(lane);
  finish_if_closed(link);
  return {};
}

void Endpoint::reject(Lane& lane, Reject::Reason reason) {
  encode(Reject{reason}, lane.control);
  retire_lane(lane.id, Action::Kind::finish);
}

void Endpoint::on_reject(Instant now, Link& link, const Reject& reject) {
  if (reject.reason == Reject::Reason::unknown_link) {
    lose(link, {Fault::Kind::broken, "the peer no longer knows this link"});
  } else if (reject.reason == Reject::Reason::no_common_version) {
    on_lane_failed(now, *link.lane,
                   {Fault::Kind::incompatible, "the two versions share no link protocol"});
  } else {
    on_lane_failed(now, *link.lane, {Fault::Kind::broken, "the peer turned the connection away"});
  }
}

void Endpoint::on_lane_due(Instant now, Lane& lane) {
  if (lane.phase != Lane::Phase::open) {
    on_lane_failed(now, lane.id, {Fault::Kind::silent, "no answer in time"});
    return;
  }
  Link& link = links_.at(*lane.link);
  if (now - lane.last_heard > kSilentHeartbeats * link.options.heartbeat) {
    on_lane_failed(now, lane.id, {Fault::Kind::silent, "its heartbeats stopped"});
    return;
  }
  if (lane.control.empty()) encode(Ack{link.inbox.acknowledge()}, lane.control);
  request_flush(lane);
  lane_checks_.set(lane.id, now + link.options.heartbeat);
}

void Endpoint::on_lane_failed(Instant now, LaneId id, const Fault& fault) {
  const Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  Link* link = lane->link ? &links_.at(*lane->link) : nullptr;
  retire_lane(id, Action::Kind::drop);
  if (link == nullptr) return;

  announce(Event::Kind::interrupted, *link, fault);
  link->backoff = std::clamp(link->backoff * 2, kFirstBackoff, kLongestBackoff);
  const Duration wait =
      link->is_dialer ? random_.between(link->backoff / 2, link->backoff) : kLinger;
  laneless_.set(link->id, now + wait);
}

void Endpoint::retire_lane(LaneId id, Action::Kind how) {
  Lane& lane = lanes_.at(id);
  if (lane.link) links_.at(*lane.link).lane.reset();
  actions_.push_back({how, id, std::move(lane.control)});
  lane_checks_.erase(id);
  lanes_.erase(id);
}

}  // namespace towline::link
