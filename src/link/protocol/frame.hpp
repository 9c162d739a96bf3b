// What travels on a lane. Each frame is a 32-bit length, a type byte and the fields below, in order
// and little-endian. Readers skip unknown types and extra fields, so later versions can add both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.hpp"

namespace towline::link {

inline constexpr std::uint16_t kOldestVersion = 1;
inline constexpr std::uint16_t kNewestVersion = 1;
inline constexpr std::size_t kMaxChunkBytes = std::size_t{64} * 1024;

// Each end names a link by a random number of its own. Zero means not yet known.
enum class Cookie : std::uint64_t {};

// The dialer's first frame on every lane.
struct Hello {
  std::uint16_t oldest_version = kOldestVersion;
  std::uint16_t newest_version = kNewestVersion;
  Cookie dialer{};
  Cookie acceptor{};
  std::uint64_t generation = 0;  // Rises with each attempt, so that a late one is known for stale.
  std::uint64_t received = 0;
  std::uint32_t heartbeat_ms = 0;
};

struct Welcome {
  std::uint16_t version = kNewestVersion;
  Cookie acceptor{};
  std::uint64_t received = 0;
};

struct Reject {
  enum class Reason : std::uint8_t { unknown_link, no_common_version, stale };
  Reason reason{};
};

// A message, or a part of one. Chunks are numbered from 0 for the life of the link.
struct Chunk {
  enum class Kind : std::uint8_t { part, last_part, close };
  std::uint64_t number = 0;
  Kind kind{};
  std::string_view bytes;
};

// How many chunks the application has taken. It is also the heartbeat.
struct Ack {
  std::uint64_t received = 0;
};

using Frame = std::variant<Hello, Welcome, Reject, Chunk, Ack>;

void encode(const Frame& frame, std::string& out);

class FrameReader {
 public:
  // Ends the life of every Chunk that next() gave.
  void append(std::string_view bytes);

  // The next whole frame, if there is one.
  Result<std::optional<Frame>> next();

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
};

}  // namespace towline::link
