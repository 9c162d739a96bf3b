// All the links of one process, as a state machine without I/O.
//
// The application calls dial(), send(), receive() and close(), and drains next_event(). A transport
// reports what its connections do, and drains next_action(). Both may call in any order, and ids
// that have ended are ignored. One thread at a time.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/agenda.hpp"
#include "base/random.hpp"
#include "link/protocol/frame.hpp"
#include "link/protocol/sequence.hpp"
#include "link/protocol/types.hpp"

namespace towline::link {

// How long an accepted link without a lane waits for its dialer.
inline constexpr Duration kLinger = 60s;
// How long a close waits for the peer's confirmation.
inline constexpr Duration kCloseTimeout = 2s;

class Endpoint {
 public:
  explicit Endpoint(std::uint64_t seed) : random_(seed) {}

  // Opens a link and keeps giving it a lane, with jittered backoff, until it ends.
  LinkId dial(Instant now, const DialOptions& options);
  void send(LinkId id, std::string_view message);
  std::optional<std::string> receive(Instant now, LinkId id);
  // Delivers what was sent, both ways, and then ends the link with an event.
  void close(Instant now, LinkId id);
  // For a process on its way out, which will not wait for links that have no lane.
  void close_all(Instant now);
  // Ends the link at once, without an event.
  void abort(LinkId id);
  std::optional<Event> next_event();
  [[nodiscard]] bool has_events() const { return !events_.empty(); }
  [[nodiscard]] bool has_links() const { return !links_.empty(); }

  // Both are for connections whose peer has proved that it holds a key.
  LaneId on_accepted(Instant now, Role role);
  void on_connected(LaneId id);
  void on_bytes(Instant now, LaneId id, std::string_view bytes);
  void on_lane_failed(Instant now, LaneId id, const Fault& fault);
  // Appends what is ready to be written, stopping soon after `out` has reached `room` bytes.
  void pull(LaneId id, std::string& out, std::size_t room);
  std::optional<Action> next_action();

  void on_deadline(Instant now);
  [[nodiscard]] Deadline next_deadline() const;

 private:
  // What outlives a connection.
  struct Link {
    LinkId id{};
    Role role{};
    bool is_dialer = false;
    DialOptions options;
    Cookie dialer{};
    Cookie acceptor{};
    std::uint64_t generation = 0;
    Duration backoff{};
    std::optional<LaneId> lane;
    Outbox outbox;
    Inbox inbox;
    bool announced_readable = false;
  };

  // What dies with a connection.
  struct Lane {
    enum class Phase : std::uint8_t { connecting, greeting, open };
    LaneId id{};
    Role role{};
    Phase phase{};
    std::optional<LinkId> link;  // An accepted lane has none before its Hello.
    FrameReader reader;
    std::string control;  // Frames that go out first, whatever the window.
    Instant last_heard;
    bool announced_flush = false;
  };

  // endpoint.cpp: traffic and the end of a link.
  Result<> on_frame(Instant now, Lane& lane, const Frame& frame);
  Result<> on_traffic(Link& link, const Frame& frame);
  void request_flush(Lane& lane);
  void request_flush(const Link& link);
  void finish_if_closed(Link& link);
  void lose(Link& link, Fault fault);
  void announce(Event::Kind kind, const Link& link, Fault fault = {});

  // lanes.cpp: building, watching and replacing lanes.
  Lane& add_lane(Instant give_up_at, Lane::Phase phase);
  void connect(Instant now, Link& link);
  Result<> on_hello(Instant now, Lane& lane, const Hello& hello);
  Result<> on_welcome(Instant now, Lane& lane, Link& link, const Welcome& welcome);
  void on_reject(Instant now, Link& link, const Reject& reject);
  void reject(Lane& lane, Reject::Reason reason);
  Result<> open_lane(Instant now, Lane& lane, Link& link, std::uint64_t received);
  void on_lane_due(Instant now, Lane& lane);
  void retire_lane(LaneId id, Action::Kind how);

  Random random_;
  std::uint64_t last_id_ = 0;
  std::map<LinkId, Link> links_;
  std::map<LaneId, Lane> lanes_;
  std::map<std::pair<Role, Cookie>, LinkId> accepted_;
  Agenda<LaneId> lane_checks_;
  Agenda<LinkId> laneless_;  // When to dial again, or to stop waiting for the dialer.
  Agenda<LinkId> closing_;
  std::deque<Event> events_;
  std::deque<Action> actions_;
};

}  // namespace towline::link
