// How a link begins and ends.
#include "link/protocol/endpoint.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::link {
namespace {

constexpr std::size_t kEndedLinksRemembered = 256;

bool has_peer_closed(const Link& link) {
  return std::ranges::all_of(link.streams_in_use(), &Inbox::closed, &Link::Stream::inbox);
}

}  // namespace

Link& Endpoint::add_link() {
  const LinkId id{++last_id_};
  Link& link = links_[id];
  link.id = id;
  return link;
}

LinkId Endpoint::dial(Instant now, const DialOptions& options, std::optional<Whereabouts> peer) {
  Link& link = add_link();
  link.is_dialer = true;
  link.options = options;
  // A lane that TCP has backed off from must be given up within about one recovery interval.
  link.options.heartbeat = std::min(options.heartbeat, options.recovery.interval * 2 / 5);
  link.dialer = Cookie{random_.nonzero()};
  link.needs_locating = !peer;
  link.peer = std::move(peer);
  dialed_[link.dialer] = link.id;
  replan(now, link);
  timers_.set({link.id, Timer::dial}, now + options.delay);
  if (policy_.peers_never_restart) timers_.set({link.id, Timer::linger}, now + policy_.linger);
  return link.id;
}

std::optional<std::string> Endpoint::receive(Instant now, LinkId id) {
  Link* link = find_in(links_, id);
  if (link == nullptr) return std::nullopt;
  std::optional<std::string> message = take(*link, Channel::urgent);
  if (!message) message = take(*link, Channel::ordinary);
  if (!message) {
    link->announced_readable = false;
    if (has_peer_closed(*link)) close(now, id);
  }
  return message;
}

std::optional<std::string> Endpoint::receive_urgent(LinkId id) {
  Link* link = find_in(links_, id);
  return link != nullptr ? take(*link, Channel::urgent) : std::nullopt;
}

void Endpoint::close(Instant now, LinkId id) {
  Link* link = find_in(links_, id);
  if (link == nullptr) return;
  if (!link->is_closing() && policy_.close_timeout) {
    timers_.set({id, Timer::close}, now + *policy_.close_timeout);
  }
  for (Link::Stream& stream : link->streams) stream.outbox.push_close();
  for (Lane* lane : link->open) request_flush(*lane);
  finish_if_closed(*link);
}

void Endpoint::close_all(Instant now) {
  for (auto next = links_.begin(); next != links_.end();) {
    const Link& link = (next++)->second;
    link.is_cut_off() ? abort(link.id) : close(now, link.id);
  }
}

void Endpoint::finish_if_closed(Link& link) {
  if (!link.is_closing() || !has_peer_closed(link) ||
      !std::ranges::all_of(link.streams_in_use(), &Outbox::close_confirmed,
                           &Link::Stream::outbox)) {
    return;
  }
  // On every lane, so that the peer never meets the end of one before it knows why.
  while (!link.open.empty()) {
    Lane& lane = *link.open.back();
    encode(Ack{link.stream(Channel::ordinary).inbox.taken(),
               link.stream(Channel::urgent).inbox.taken()},
           lane.control);
    retire_lane(lane, Action::Kind::finish);
  }
  announce(Event::Kind::closed, link);
  abort(link.id);
}

// A peer that said it was closing may vanish without fault: only its last confirmation was lost.
void Endpoint::lose(Link& link, Fault fault) {
  announce(has_peer_closed(link) ? Event::Kind::closed : Event::Kind::lost, link, std::move(fault));
  abort(link.id);
}

void Endpoint::abort(LinkId id) {
  Link* link = find_in(links_, id);
  if (link == nullptr) return;
  for (const std::vector<Lane*>* lanes : {&link->open, &link->attempts}) {
    while (!lanes->empty()) retire_lane(*lanes->back(), Action::Kind::drop);
  }
  if (link->is_dialer) {
    dialed_.erase(link->dialer);
  } else {
    accepted_.erase({link->role, link->dialer});
    ended_.emplace_back(link->role, link->dialer);
    if (ended_.size() > kEndedLinksRemembered) ended_.pop_front();
  }
  using enum Timer;
  for (const Timer timer : {close, linger, lookup, verdict, dial}) timers_.erase({id, timer});
  links_.erase(id);
}

void Endpoint::announce(Event::Kind kind, const Link& link, Fault fault) {
  events_.push_back({kind, link.id, link.role, std::move(fault)});
}

std::optional<Event> Endpoint::next_event() { return take_front(events_); }

std::optional<Action> Endpoint::next_action() { return take_front(actions_); }

void Endpoint::on_deadline(Instant now) {
  while (const auto id = lane_checks_.take_due(now)) on_lane_due(now, lanes_.at(*id));
  while (const auto due = timers_.take_due(now)) on_timer(now, links_.at(due->first), due->second);
}

void Endpoint::on_timer(Instant now, Link& link, Timer timer) {
  using enum Fault::Kind;
  switch (timer) {
    case Timer::close:
      return lose(link, {silent, "the peer did not confirm the close"});
    case Timer::linger:
      return give_up(link);
    case Timer::lookup:
      return on_located(now, link.id, std::unexpected(Fault{silent, "no answer in time"}));
    case Timer::verdict:
      return judge_round(now, link, true);
    case Timer::dial:
      return on_dial_due(now, link);
  }
}

Deadline Endpoint::next_deadline() const { return earliest({lane_checks_.next(), timers_.next()}); }

}  // namespace towline::link
