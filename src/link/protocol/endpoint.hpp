// All the links of one process, as a state machine without I/O.
//
// The application calls dial(), send(), receive() and close(), and drains next_event(). A transport
// reports what its connections do, and drains next_action(). Both may call in any order, and ids
// that have ended are ignored. One thread at a time.
#pragma once

#include <deque>
#include <expected>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/agenda.hpp"
#include "base/random.hpp"
#include "link/protocol/link.hpp"

namespace towline::link {

class Endpoint {
 public:
  explicit Endpoint(std::uint64_t seed, Policy policy = {})
      : random_(seed), policy_(std::move(policy)) {}
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  // Opens a link and keeps giving it lanes until it ends. Unless it is told where the peer is, it
  // asks the transport whenever it has no lane.
  LinkId dial(Instant now, const DialOptions& options, std::optional<Whereabouts> peer = {});
  // False if the link has ended or is closing.
  bool send(LinkId id, Message message, Channel channel = Channel::ordinary);
  bool send(LinkId id, std::string message, Channel channel = Channel::ordinary);
  std::optional<std::string> receive(Instant now, LinkId id);
  std::optional<std::string> receive_urgent(LinkId id);
  // Delivers what was sent, both ways, and then ends the link with an event.
  void close(Instant now, LinkId id);
  // For a process on its way out, which will not wait for links that have no lane.
  void close_all(Instant now);
  // Ends the link at once, without an event.
  void abort(LinkId id);
  std::optional<Event> next_event();
  [[nodiscard]] bool has_events() const { return !events_.empty(); }
  [[nodiscard]] bool has_links() const { return !links_.empty(); }
  // Roughly the bytes that the peer has not taken yet. None if the link has ended or is closing.
  [[nodiscard]] std::optional<std::size_t> backlog(LinkId id, Channel channel) const;
  [[nodiscard]] std::vector<LaneStatus> lanes_of(LinkId id) const;
  // The key of a peer that we have dialed, with which it may knock.
  [[nodiscard]] std::optional<std::string> key_dialed_as(std::string_view identity) const;

  // All of this host's, but for loopback. Peers are told of the usable ones.
  void on_interfaces(Instant now, Result<std::vector<Nic>> nics);
  [[nodiscard]] const std::vector<Nic>& advertised() const { return advertised_.nics; }
  void on_located(Instant now, LinkId id, std::expected<Whereabouts, Fault> peer);
  // The host has answered, and then the peer has proved that it holds the key.
  void on_reached(Instant now, LaneId id, const Ip& local);
  void on_secured(LaneId id);
  // For a connection whose peer has proved that it holds a key.
  LaneId on_accepted(Instant now, Role role, const Path& path);
  void on_bytes(Instant now, LaneId id, std::string_view bytes);
  void on_lane_failed(Instant now, LaneId id, const Fault& fault);
  // Appends what is ready to be written, stopping soon after `out` has reached `room` bytes.
  void pull(Instant now, LaneId id, Batch& out, std::size_t room);
  std::optional<Action> next_action();

  void on_deadline(Instant now);
  [[nodiscard]] Deadline next_deadline() const;

 private:
  enum class Timer : std::uint8_t { close, linger, lookup, verdict, dial };
  using Acceptance = std::pair<Role, Cookie>;

  // endpoint.cpp: the life of a link.
  Link& add_link();
  void on_timer(Instant now, Link& link, Timer timer);
  void finish_if_closed(Link& link);
  void lose(Link& link, Fault fault);
  void announce(Event::Kind kind, const Link& link, Fault fault = {});

  // traffic.cpp: chunks and acknowledgements, and which lane carries them.
  Result<> on_traffic(Instant now, Lane& lane, const Frame& frame);
  Result<> on_ack(Instant now, Lane& lane, const Ack& ack);
  void owe_receipt(Instant now, Lane& lane);
  std::optional<std::string> take(Link& link, Channel channel);
  void pull_chunks(Instant now, Lane& lane, Batch& out, std::size_t room);
  void dispatch(Link& link);
  void rescue(Lane& lane);
  void request_flush(Lane& lane);

  // handshake.cpp: how a connection becomes a lane.
  Result<> on_greeting(Instant now, Lane& lane, const Frame& frame);
  void greet(Link& link);
  Result<> on_hello(Instant now, Lane& lane, const Hello& hello);
  Result<> on_welcome(Instant now, Lane& lane, const Welcome& welcome);
  void on_knock(Instant now, Lane& lane, const Knock& knock);
  void on_reject(Instant now, Lane& lane, const Reject& reject);
  void reject(Lane& lane, Reject::Reason reason);

  // lanes.cpp: opening, watching and ending lanes.
  Lane& add_lane(Instant give_up_at, Lane::Phase phase);
  Result<> open_lane(Instant now, Lane& lane, std::uint16_t version, std::uint64_t received);
  void check_by(Lane& lane, Deadline when);
  void on_lane_due(Instant now, Lane& lane);
  void on_lane_broken(Instant now, Lane& lane, const Fault& fault);
  void retire_lane(Lane& lane, Action::Kind how);

  // planning.cpp: which routes there are.
  void on_addresses(Instant now, Link& link, const Addresses& addresses);
  void tell_addresses(Lane& lane);
  void replan(Instant now, Link& link);
  void drop_misfits(Instant now, Link& link);

  // dialing.cpp: when to try them.
  void on_dial_due(Instant now, Link& link);
  void try_routes(Instant now, Link& link);
  void try_every_route(Instant now, Link& link);
  Deadline mend_route(Instant now, Link& link, Slot slot);
  bool is_crowded(Instant now);
  void try_route(Instant now, Link& link, Slot slot);
  void on_attempt_failed(Instant now, Lane& lane, const Fault& fault);
  void judge_round(Instant now, Link& link, bool is_overdue);
  void give_up(Link& link);
  void dial_again(Instant now, Link& link);

  Random random_;
  Policy policy_;
  std::vector<Nic> nics_;
  bool lacks_nics_ = false;
  Addresses advertised_;
  std::uint64_t last_id_ = 0;
  std::map<LinkId, Link> links_;
  std::map<LaneId, Lane> lanes_;
  std::map<Cookie, LinkId> dialed_;
  std::map<Acceptance, LinkId> accepted_;
  std::deque<Acceptance> ended_;  // The latest few, so that a late first Hello opens no ghost.
  std::set<LaneId> latest_attempts_;
  Agenda<LaneId> lane_checks_;
  Agenda<std::pair<LinkId, Timer>> timers_;
  std::deque<Event> events_;
  std::deque<Action> actions_;
};

}  // namespace towline::link
