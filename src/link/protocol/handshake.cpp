// How a connection, once it is secure, becomes a lane of a link.
#include <algorithm>

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr Duration kHelloTimeout = 10s;
constexpr Duration kShortestHeartbeat = 10ms;

}  // namespace

void Endpoint::on_reached(Instant now, LaneId id, const Ip& local) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  lane->phase = Lane::Phase::securing;
  lane->path.local = local;
  lane_checks_.set(id, lane->check_at = now + lane->link->handshake_patience());
}

void Endpoint::on_secured(LaneId id) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  lane->phase = Lane::Phase::ready;
  greet(*lane->link);
}

// Of connections that would replace each other at the peer, one says Hello at a time. Until we know
// that the peer can have several lanes, that is all of them.
void Endpoint::greet(Link& link) {
  for (Lane* lane : link.attempts) {
    const auto is_ahead = [&](const Lane* other) {
      return other->phase == Lane::Phase::greeting &&
             (link.has_one_lane_only() || other->slot == lane->slot);
    };
    if (lane->phase != Lane::Phase::ready || std::ranges::any_of(link.attempts, is_ahead)) continue;
    lane->phase = Lane::Phase::greeting;
    lane->generation = ++link.generation;
    const Hello hello{.dialer = link.dialer,
                      .acceptor = link.acceptor,
                      .generation = lane->generation,
                      .received = link.stream(Channel::ordinary).inbox.taken(),
                      .heartbeat_ms = static_cast<std::uint32_t>(link.options.heartbeat / 1ms),
                      .slot = lane->slot,
                      .knock_port = policy_.own_port};
    encode(link.is_dialer ? Frame{hello} : Knock{link.dialer, link.acceptor, advertised_},
           lane->control);
    request_flush(*lane);
  }
}

LaneId Endpoint::on_accepted(Instant now, Role role, const Path& path) {
  Lane& lane = add_lane(now + kHelloTimeout, Lane::Phase::greeting);
  lane.role = role;
  lane.path = path;
  return lane.id;
}

Result<> Endpoint::on_greeting(Instant now, Lane& lane, const Frame& frame) {
  if (lane.link == nullptr) {
    const auto* hello = std::get_if<Hello>(&frame);
    if (hello != nullptr && lane.role != kKnocker) return on_hello(now, lane, *hello);
    const auto* knock = std::get_if<Knock>(&frame);
    if (knock == nullptr) return fail("the peer did not say hello");
    on_knock(now, lane, *knock);
    return {};
  }
  const auto* welcome = std::get_if<Welcome>(&frame);
  if (welcome != nullptr && lane.link->is_dialer && lane.phase == Lane::Phase::greeting) {
    return on_welcome(now, lane, *welcome);
  }
  const auto* rejection = std::get_if<Reject>(&frame);
  if (rejection == nullptr) return fail("the peer did not answer our hello");
  on_reject(now, lane, *rejection);
  return {};
}

// A dialer sends nothing before it has been welcomed. So a Hello without our cookie may be repeated
// freely, to us or to our successor.
Result<> Endpoint::on_hello(Instant now, Lane& lane, const Hello& hello) {
  const std::uint16_t version = std::min(hello.newest_version, kNewestVersion);
  const Acceptance name{lane.role, hello.dialer};
  const LinkId* known = find_in(accepted_, name);
  Link* link = known != nullptr ? &links_.at(*known) : nullptr;
  if (raw(hello.slot) >= kMostRoutes) return fail("the peer has too many routes");
  lane.slot = version < 2 ? Slot{} : hello.slot;

  std::optional<Reject::Reason> objection;
  if (version < std::max(hello.oldest_version, kOldestVersion) ||
      (link != nullptr && link->version != version)) {
    objection = Reject::Reason::no_common_version;
  } else if (link == nullptr ? hello.acceptor != Cookie{} || std::ranges::count(ended_, name) > 0
                             : hello.acceptor != Cookie{} && hello.acceptor != link->acceptor) {
    objection = Reject::Reason::unknown_link;
  } else if (const auto* history = link != nullptr ? find_in(link->histories, lane.slot) : nullptr;
             history != nullptr && hello.generation <= history->generation) {
    objection = Reject::Reason::stale;
  }
  if (objection) {
    reject(lane, *objection);
    return {};
  }

  if (link == nullptr) {
    link = &add_link();
    link->role = lane.role;
    link->dialer = hello.dialer;
    link->acceptor = Cookie{random_.nonzero()};
    link->options.heartbeat = std::max<Duration>(hello.heartbeat_ms * 1ms, kShortestHeartbeat);
    link->options.recovery.interval = link->options.heartbeat * 5 / 2;
    if (hello.knock_port != 0 && policy_.own_port != 0) {
      link->peer = {.port = hello.knock_port, .credential = policy_.own_credential};
    }
    accepted_[name] = link->id;
  }
  lane.link = link;
  lane.generation = hello.generation;
  encode(Welcome{version, link->acceptor, link->stream(Channel::ordinary).inbox.taken()},
         lane.control);
  return open_lane(now, lane, version, hello.received);
}

Result<> Endpoint::on_welcome(Instant now, Lane& lane, const Welcome& welcome) {
  Link& link = *lane.link;
  if (welcome.version < kOldestVersion || welcome.version > kNewestVersion ||
      (link.has_opened() && welcome.version != link.version)) {
    return fail("the peer chose version {} of the link protocol, which we lack", welcome.version);
  }
  link.acceptor = welcome.acceptor;
  return open_lane(now, lane, welcome.version, welcome.received);
}

void Endpoint::on_knock(Instant now, Lane& lane, const Knock& knock) {
  const LinkId* id = find_in(dialed_, knock.dialer);
  Link* link = id != nullptr ? &links_.at(*id) : nullptr;
  reject(lane, link != nullptr ? Reject::Reason::knock_heard : Reject::Reason::unknown_link);
  if (link != nullptr && link->acceptor == knock.acceptor) {
    on_addresses(now, *link, knock.addresses);
  }
}

std::optional<std::string> Endpoint::key_dialed_as(std::string_view identity) const {
  for (const auto& [cookie, id] : dialed_) {
    const std::optional<Whereabouts>& peer = links_.at(id).peer;
    if (peer && peer->credential.identity == identity) return peer->credential.key;
  }
  return std::nullopt;
}

void Endpoint::reject(Lane& lane, Reject::Reason reason) {
  encode(Reject{reason}, lane.control);
  retire_lane(lane, Action::Kind::finish);
}

void Endpoint::on_reject(Instant now, Lane& lane, const Reject& reject) {
  using enum Reject::Reason;
  Fault fault{Fault::Kind::broken, "the peer turned the connection away"};
  if (reject.reason == unknown_link) fault.detail = "the peer no longer knows this link";
  if (reject.reason == knock_heard) fault.detail = "the peer is alive, but has not dialed again";
  if (reject.reason == no_common_version) {
    fault = {Fault::Kind::incompatible, "the two versions share no link protocol"};
  }
  // While a lane works, this came from a stranger, or the peer's close is on its way.
  if (reject.reason == unknown_link && lane.link->is_cut_off()) return lose(*lane.link, fault);
  on_lane_failed(now, lane.id, fault);
}

}  // namespace towline::link
