// The vocabulary of the link library.
//
// A *link* carries messages between two processes, each once and in order. It does so over a
// *lane*: one connection, which may break and be replaced without the link ending.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/time.hpp"

namespace towline::link {

enum class LinkId : std::uint64_t {};
enum class LaneId : std::uint64_t {};

// Which key an accepted peer proved that it holds. The numbers are the application's to choose.
enum class Role : std::uint8_t {};

inline constexpr std::size_t kMaxMessageBytes = std::size_t{1} << 30U;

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

struct DialOptions {
  Duration heartbeat = 2s;  // For both sides. A lane is given up after three silent ones.
  Duration handshake_timeout = 10s;
  Duration delay = 0s;  // Before the first attempt.
};

// What the application hears.
struct Event {
  enum class Kind : std::uint8_t {
    opened,
    readable,     // Call receive() until it gives nothing, now or later.
    interrupted,  // The lane broke, or an attempt to build one failed. The dialer goes on trying.
    resumed,
    closed,  // In order. The link is gone.
    lost,    // The peer forgot the link, stayed away or broke the protocol. The link is gone.
  };

  Kind kind = Kind::opened;
  LinkId link{};
  Role role{};
  Fault fault;  // For `interrupted` and `lost`.
};

// What the transport is asked to do.
struct Action {
  enum class Kind : std::uint8_t {
    connect,  // Answer with on_connected() or on_lane_failed().
    flush,    // Call pull() whenever there is room, until it gives nothing.
    finish,   // Write `last_bytes`, half-close, and read to the end. The lane is forgotten.
    drop,     // Close at once. The lane is forgotten.
  };

  Kind kind = Kind::connect;
  LaneId lane{};
  std::string last_bytes;
};

}  // namespace towline::link
