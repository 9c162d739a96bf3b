// What travels on a lane. Each frame is a 32-bit length, a type byte and the fields below, in order
// and little-endian. Readers skip unknown types and extra fields, so later versions can add both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.hpp"
#include "link/protocol/batch.hpp"
#include "link/protocol/types.hpp"

namespace towline::link {

// Version 1 has one lane at a time, one channel and a smaller window.
inline constexpr std::uint16_t kOldestVersion = 1;
inline constexpr std::uint16_t kNewestVersion = 2;
inline constexpr std::size_t kMaxChunkBytes = std::size_t{64} * 1024;
inline constexpr std::size_t kMostAddresses = 64;

// Each end names a link by a random number of its own. Zero means not yet known.
enum class Cookie : std::uint64_t {};
// The dialer's number for a route.
enum class Slot : std::uint8_t {};

// The dialer's first frame on every lane.
struct Hello {
  std::uint16_t oldest_version = kOldestVersion;
  std::uint16_t newest_version = kNewestVersion;
  Cookie dialer{};
  Cookie acceptor{};
  std::uint64_t generation = 0;  // Rises with each attempt, so that a late one is known for stale.
  std::uint64_t received = 0;
  std::uint32_t heartbeat_ms = 0;
  // Since version 2.
  Slot slot{};
  std::uint16_t knock_port = 0;
};

struct Welcome {
  std::uint16_t version = kNewestVersion;
  Cookie acceptor{};
  std::uint64_t received = 0;
};

struct Reject {
  enum class Reason : std::uint8_t { unknown_link, no_common_version, stale, knock_heard };
  Reason reason{};
};

// A message, or a part of one. Each channel numbers its chunks from 0 for the life of the link.
struct Chunk {
  enum class Kind : std::uint8_t { part, last_part, close };
  std::uint64_t number = 0;
  Kind kind{};
  Channel channel{};  // In the top bit of the kind's byte.
  std::string_view bytes;
};

// How many chunks the application has taken. It is also the heartbeat.
struct Ack {
  std::uint64_t received = 0;
  // Since version 2.
  std::uint64_t urgent_received = 0;
  std::uint64_t receipt = 0;  // How many bytes have arrived on this lane.
  std::uint64_t stamp = 0;    // The sender's clock, in nanoseconds.
  std::uint64_t echo = 0;     // The last stamp that it heard, plus the time since.
};

// The rest are since version 2.

// The sender's usable interfaces.
struct Addresses {
  std::uint64_t revision = 0;  // Lanes overtake each other.
  std::vector<Nic> nics;
};

// Failures can be one-sided.
struct LaneDown {
  std::uint64_t generation = 0;
};

// In place of a Hello, from an acceptor to its dialer. It is always answered with a Reject.
struct Knock {
  Cookie dialer{};
  Cookie acceptor{};
  Addresses addresses;
};

using Frame = std::variant<Hello, Welcome, Reject, Chunk, Ack, Addresses, LaneDown, Knock>;

void encode(const Frame& frame, std::string& out);
// The chunk's bytes lie in `owner`.
void encode(const Chunk& chunk, const Message& owner, Batch& out);

class FrameReader {
 public:
  // Takes the next whole frame off `input`. If there is none, all of `input` is kept for later. A
  // chunk's bytes are valid until the next call, and as long as those of `input` are.
  Result<std::optional<Frame>> next(std::string_view& input);

 private:
  Result<std::optional<std::string_view>> next_whole(std::string_view& input);

  std::string kept_;  // The start of a frame.
  bool has_given_kept_ = false;
};

}  // namespace towline::link
