// The endpoint's traffic, and the ways in which a link ends.
#include "link/protocol/endpoint.hpp"

#include "base/containers.hpp"

namespace towline::link {

LinkId Endpoint::dial(Instant now, const DialOptions& options) {
  const LinkId id{++last_id_};
  Link& link = links_[id];
  link.id = id;
  link.is_dialer = true;
  link.options = options;
  link.dialer = Cookie{random_.nonzero()};
  laneless_.set(id, now + options.delay);
  return id;
}

void Endpoint::send(LinkId id, std::string_view message) {
  Link* link = find_in(links_, id);
  if (link == nullptr || link->outbox.closing()) return;
  link->outbox.push(message);
  request_flush(*link);
}

std::optional<std::string> Endpoint::receive(Instant now, LinkId id) {
  Link* link = find_in(links_, id);
  if (link == nullptr) return std::nullopt;
  std::optional<std::string> message = link->inbox.take();
  if (link->inbox.ack_urgent()) request_flush(*link);
  if (!message) {
    link->announced_readable = false;
    if (link->inbox.closed()) close(now, id);
  }
  return message;
}

void Endpoint::close(Instant now, LinkId id) {
  Link* link = find_in(links_, id);
  if (link == nullptr) return;
  if (!link->outbox.closing()) closing_.set(id, now + kCloseTimeout);
  link->outbox.push_close();
  request_flush(*link);
  finish_if_closed(*link);
}

void Endpoint::close_all(Instant now) {
  for (auto next = links_.begin(); next != links_.end();) {
    const Link& link = (next++)->second;
    if (link.lane && lanes_.at(*link.lane).phase == Lane::Phase::open) {
      close(now, link.id);
    } else {
      abort(link.id);
    }
  }
}

void Endpoint::abort(LinkId id) {
  const Link* link = find_in(links_, id);
  if (link == nullptr) return;
  if (link->lane) retire_lane(*link->lane, Action::Kind::drop);
  if (!link->is_dialer) accepted_.erase({link->role, link->dialer});
  laneless_.erase(id);
  closing_.erase(id);
  links_.erase(id);
}

std::optional<Event> Endpoint::next_event() { return take_front(events_); }

std::optional<Action> Endpoint::next_action() { return take_front(actions_); }

void Endpoint::on_bytes(Instant now, LaneId id, std::string_view bytes) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  lane->last_heard = now;
  lane->reader.append(bytes);
  for (; lane != nullptr; lane = find_in(lanes_, id)) {  // Any frame may end the lane.
    const auto frame = lane->reader.next();
    if (frame && !*frame) return;
    const Result<> handled = frame ? on_frame(now, *lane, **frame) : std::unexpected(frame.error());
    if (handled) continue;

    const Fault fault{Fault::Kind::incompatible, handled.error().message};
    if (lane->phase == Lane::Phase::open) {
      lose(links_.at(*lane->link), fault);
    } else {
      on_lane_failed(now, id, fault);
    }
  }
}

Result<> Endpoint::on_frame(Instant now, Lane& lane, const Frame& frame) {
  if (!lane.link) {
    const auto* hello = std::get_if<Hello>(&frame);
    return hello != nullptr ? on_hello(now, lane, *hello) : fail("the peer did not say hello");
  }
  Link& link = links_.at(*lane.link);
  if (lane.phase == Lane::Phase::open) return on_traffic(link, frame);
  if (const auto* welcome = std::get_if<Welcome>(&frame)) {
    return on_welcome(now, lane, link, *welcome);
  }
  const auto* rejection = std::get_if<Reject>(&frame);
  if (rejection == nullptr) return fail("the peer did not answer our hello");
  on_reject(now, link, *rejection);
  return {};
}

Result<> Endpoint::on_traffic(Link& link, const Frame& frame) {
  if (const auto* chunk = std::get_if<Chunk>(&frame)) {
    TRY(link.inbox.accept(*chunk));
    if (!std::exchange(link.announced_readable, true)) announce(Event::Kind::readable, link);
    return {};
  }
  const auto* ack = std::get_if<Ack>(&frame);
  if (ack == nullptr) return fail("the peer greeted us twice");
  TRY(link.outbox.acknowledge(ack->received));
  if (link.outbox.can_send()) request_flush(link);
  finish_if_closed(link);
  return {};
}

void Endpoint::pull(LaneId id, std::string& out, std::size_t room) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  lane->announced_flush = false;
  out += std::exchange(lane->control, {});
  if (lane->phase != Lane::Phase::open) return;

  Link& link = links_.at(*lane->link);
  if (link.inbox.ack_owed()) encode(Ack{link.inbox.acknowledge()}, out);
  while (out.size() < room && link.outbox.can_send()) encode(link.outbox.send(), out);
}

void Endpoint::request_flush(Lane& lane) {
  if (std::exchange(lane.announced_flush, true)) return;
  actions_.push_back({Action::Kind::flush, lane.id, {}});
}

void Endpoint::request_flush(const Link& link) {
  if (!link.lane) return;
  Lane& lane = lanes_.at(*link.lane);
  if (lane.phase == Lane::Phase::open) request_flush(lane);
}

void Endpoint::finish_if_closed(Link& link) {
  if (!link.inbox.closed() || !link.outbox.close_confirmed()) return;
  if (link.lane && lanes_.at(*link.lane).phase == Lane::Phase::open) {
    encode(Ack{link.inbox.acknowledge()}, lanes_.at(*link.lane).control);
    retire_lane(*link.lane, Action::Kind::finish);
  }
  announce(Event::Kind::closed, link);
  abort(link.id);
}

// A peer that said it was closing may vanish without fault: only its last confirmation was lost.
void Endpoint::lose(Link& link, Fault fault) {
  announce(link.inbox.closed() ? Event::Kind::closed : Event::Kind::lost, link, std::move(fault));
  abort(link.id);
}

void Endpoint::announce(Event::Kind kind, const Link& link, Fault fault) {
  events_.push_back({kind, link.id, link.role, std::move(fault)});
}

void Endpoint::on_deadline(Instant now) {
  while (const auto id = lane_checks_.take_due(now)) on_lane_due(now, lanes_.at(*id));
  while (const auto id = closing_.take_due(now)) {
    lose(links_.at(*id), {Fault::Kind::silent, "the peer did not confirm the close"});
  }
  while (const auto id = laneless_.take_due(now)) {
    Link& link = links_.at(*id);
    if (link.is_dialer) {
      connect(now, link);
    } else {
      lose(link, {Fault::Kind::silent, "the peer did not come back"});
    }
  }
}

Deadline Endpoint::next_deadline() const {
  return earliest({lane_checks_.next(), closing_.next(), laneless_.next()});
}

}  // namespace towline::link
