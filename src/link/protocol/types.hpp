// The vocabulary of the link library.
//
// A *link* carries messages between two processes, each once and in order. It does so over *lanes*:
// connections, which may break and be replaced without the link ending. A *route* is a pair of
// interfaces that can have a lane, and a *path* is a pair of addresses on a route.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ip.hpp"
#include "base/time.hpp"

namespace towline::link {

enum class LinkId : std::uint64_t {};
enum class LaneId : std::uint64_t {};

// Which key an accepted peer proved that it holds. The numbers are the application's to choose.
enum class Role : std::uint8_t {};
// The holder of a key that we have dialed with. It may knock, but open no link.
inline constexpr Role kKnocker{255};

// Each has its own order and its own window, so that one cannot hold up the other.
enum class Channel : std::uint8_t { ordinary, urgent };

using Message = std::shared_ptr<const std::string>;
inline constexpr std::size_t kMaxMessageBytes = std::size_t{1} << 30U;

struct Credential {
  std::string identity;  // Sent in the clear.
  std::string key;       // 32 random bytes.
};

// Why a lane broke or could not be built.
struct Fault {
  enum class Kind : std::uint8_t {
    broken,        // Reset, closed early or unreachable.
    silent,        // No answer in time.
    refused,       // The host answered that nothing listens there.
    wrong_key,     // One side lacks the other's key.
    incompatible,  // The peer speaks another protocol, or no version of ours.
    withdrawn,     // Whoever knows the address says that the peer is gone for good.
  };

  Kind kind = Kind::broken;
  std::string detail;
};

struct Path {
  std::optional<Ip> local;  // Without one, the routing table chooses.
  Ip remote;

  auto operator<=>(const Path&) const = default;
};

// Where a peer listens.
struct Whereabouts {
  std::uint16_t port = 0;
  Credential credential;
  std::vector<Nic> nics;  // As the peer advertised them, or nameless as somebody passed them on.
  bool claims_our_host = false;
  // A name for it, which may lead somewhere else: to a tunnel, or to its public address.
  std::string host;
  std::vector<Ip> host_addresses;
  std::string host_trouble;  // Why there are none.
};

// For rebuilding a lane while others work. With none left, all routes are tried until the link
// ends.
struct Recovery {
  Duration interval = 5s;
  std::optional<std::uint32_t> retries;
};

struct DialOptions {
  Duration heartbeat = 2s;  // At most, for both sides. A lane is given up after three silent ones.
  Duration handshake_timeout = 10s;
  Duration delay = 0s;  // Before the first attempt.
  Recovery recovery;
};

// What holds for all the links of an endpoint.
struct Policy {
  // How long an accepted link without a lane waits for its dialer.
  Duration linger = 60s;
  // How long a close waits for the peer's confirmation. With none, for as long as the peer lives.
  std::optional<Duration> close_timeout = 2s;
  // A dialer, too, then waits only for `linger`, and a peer that refuses connections has died.
  bool peers_never_restart = false;
  // Where this endpoint listens. An acceptor that has lost every lane knocks at its dialer's port,
  // to learn whether it lives and to say where to dial.
  std::uint16_t own_port = 0;
  Credential own_credential;
};

// What the application hears.
struct Event {
  enum class Kind : std::uint8_t {
    opened,
    readable,     // Call receive() until it gives nothing, now or later.
    lane_down,    // A lane broke, or cannot be rebuilt.
    lane_up,      // A lane has been rebuilt.
    interrupted,  // The last lane broke, or a round of attempts to build one failed.
    resumed,
    closed,  // In order. The link is gone.
    lost,    // The peer died, forgot the link, stayed away or broke the protocol. The link is gone.
  };

  Kind kind = Kind::opened;
  LinkId link{};
  Role role{};
  Fault fault;  // For `interrupted` and `lost`. News of a lane has only the detail.
  bool is_about_only_lane = false;  // So `interrupted` or `resumed` tells of the same.
};

// What the transport is asked to do.
struct Action {
  enum class Kind : std::uint8_t {
    locate,   // Find out where the peer of `link` is now, and answer with on_located().
    connect,  // Answer with on_reached() and on_secured(), or with on_lane_failed().
    flush,    // Call pull() whenever there is room, until it gives nothing.
    finish,   // Write `last_bytes`, half-close, and read to the end. The lane is forgotten.
    drop,     // Close at once. The lane is forgotten.
  };

  struct Destination {
    Path path;
    std::uint16_t port = 0;
    Credential credential;
  };

  Kind kind = Kind::connect;
  LaneId lane{};
  LinkId link{};
  std::string last_bytes;
  std::shared_ptr<const Destination> to;  // For `connect`.
};

// The lanes that one route has had.
struct LaneStatus {
  enum class State : std::uint8_t { up, stalled, down };

  Ip local;
  Ip remote;
  State state = State::down;
  Duration round_trip{};  // Zero until it has been measured.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint32_t recoveries = 0;
};

constexpr const char* name_of(LaneStatus::State state) {
  if (state == LaneStatus::State::down) return "down";
  return state == LaneStatus::State::up ? "up" : "stalled";
}

}  // namespace towline::link
