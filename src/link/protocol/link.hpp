// The state of a link and of its lanes. It is private to the endpoint.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <vector>

#include "link/protocol/flight.hpp"
#include "link/protocol/frame.hpp"
#include "link/protocol/routes.hpp"
#include "link/protocol/sequence.hpp"

namespace towline::link {

struct Link;

// What dies with a connection.
struct Lane {
  enum class Phase : std::uint8_t {
    connecting,
    securing,
    ready,  // For its turn to say Hello.
    greeting,
    open,
  };

  [[nodiscard]] bool is_open() const { return phase == Phase::open; }

  LaneId id{};
  Role role{};
  Phase phase{};
  Link* link = nullptr;  // An accepted lane has none before its Hello.
  Slot slot{};
  Path path;
  Instant dialed_at;
  std::uint64_t generation = 0;

  FrameReader reader;
  std::uint64_t bytes_received = 0;
  Instant last_heard;
  std::uint64_t stamp = 0;  // The peer's latest, and when it came.
  Instant stamp_heard;

  std::string control;  // Frames that go out first, whatever the window.
  std::uint64_t bytes_sent = 0;
  Flight flight;
  bool announced_flush = false;

  // What its last Ack said, and when the next is due.
  std::uint64_t told_receipt = 0;
  std::uint64_t told_weight = 0;
  Deadline receipt_due;
  Instant heartbeat_due;
  bool must_ack = false;

  Instant check_at;
};

// What outlives a connection.
struct Link {
  struct Stream {
    Outbox outbox;
    Inbox inbox;
  };

  // A route, and how its recovery stands.
  struct Dialing {
    Route route;
    Instant next_try;
    std::optional<std::uint64_t> tries_left;
    std::string reported;  // The last failure that the application heard of.
  };

  struct History {
    LaneStatus status;  // Its bytes are those of lanes that have ended.
    std::uint64_t generation = 0;
  };

  [[nodiscard]] bool is_cut_off() const { return open.empty(); }
  [[nodiscard]] bool has_opened() const { return version > 0; }
  [[nodiscard]] bool has_one_lane_only() const { return version < 2; }
  [[nodiscard]] bool is_closing() const { return streams.front().outbox.closing(); }

  // A handshake may be held up by a fault, and is then best begun afresh, or by a slow peer, and is
  // then best waited for.
  [[nodiscard]] Duration handshake_patience() const {
    if (!has_opened()) return options.handshake_timeout;
    return std::min(options.recovery.interval * (1 + slow_handshakes), options.handshake_timeout);
  }

  Stream& stream(Channel channel) { return streams[static_cast<std::size_t>(channel)]; }
  [[nodiscard]] const Stream& stream(Channel channel) const {
    return streams[static_cast<std::size_t>(channel)];
  }
  [[nodiscard]] std::span<const Stream> streams_in_use() const {
    return std::span{streams}.first(version == 1 ? 1 : 2);
  }
  [[nodiscard]] std::uint64_t taken_weight() const {
    return streams[0].inbox.taken_weight() + streams[1].inbox.taken_weight();
  }

  LinkId id{};
  Role role{};
  bool is_dialer = false;
  DialOptions options;
  Cookie dialer{};
  Cookie acceptor{};
  std::uint16_t version = 0;
  std::array<Stream, 2> streams;
  bool announced_readable = false;

  std::vector<Lane*> open;      // Oldest first.
  std::vector<Lane*> attempts;  // Of a dialer at lanes, or of an acceptor to knock.
  Lane* favourite = nullptr;    // For light traffic. If any lane is fit, this one is.
  bool is_striped = false;      // It has had two lanes at once.
  std::map<Slot, History> histories;
  std::uint64_t generation = 0;

  std::optional<Whereabouts> peer;  // None until it has been located, or if it does not listen.
  bool needs_locating = false;      // Before every round of attempts.
  std::optional<Addresses> told;    // By the peer itself.
  std::vector<Dialing> routes;      // By slot.
  Instant cut_off_at;
  bool fell_silent = false;  // That is how it lost its last lane.
  Duration backoff{};
  int slow_handshakes = 0;     // Since a lane last opened.
  std::map<Ip, Fault> faults;  // Since the last verdict.
  std::string last_verdict;
};

}  // namespace towline::link
