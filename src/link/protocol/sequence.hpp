// The two directions of a link: numbering, acknowledgement and flow control. They outlive lanes,
// and serve one at a time: whatever a broken one lost is sent again under its old number.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "link/protocol/frame.hpp"

namespace towline::link {

// A sender stops once this much is unacknowledged, and a receiver acknowledges only what its
// application has taken. So this bounds the memory that a slow reader needs.
inline constexpr std::size_t kWindowBytes = std::size_t{1024} * 1024;

struct StoredChunk {
  Chunk::Kind kind{};
  std::string bytes;

  // Its share of the window, which even an empty message has.
  [[nodiscard]] std::size_t weight() const { return bytes.size() + 64; }
};

class Outbox {
 public:
  void push(std::string_view message);
  void push_close();

  [[nodiscard]] bool can_send() const;
  // Requires can_send(). The chunk's bytes live until it is acknowledged.
  Chunk send();

  Result<> acknowledge(std::uint64_t received);
  // For a new lane: everything unacknowledged is to be sent again.
  void rewind();

  [[nodiscard]] bool closing() const { return closing_; }
  [[nodiscard]] bool close_confirmed() const { return closing_ && chunks_.empty(); }

 private:
  std::deque<StoredChunk> chunks_;  // Unacknowledged; the first has the number `acknowledged_`.
  std::uint64_t acknowledged_ = 0;
  std::size_t sent_ = 0;  // How many of `chunks_` the current lane has had.
  std::size_t sent_weight_ = 0;
  bool closing_ = false;
};

class Inbox {
 public:
  Result<> accept(const Chunk& chunk);

  // The next whole message.
  std::optional<std::string> take();

  // Acknowledgements ride on other traffic, unless the sender would soon be waiting for one.
  [[nodiscard]] bool ack_owed() const { return owed_weight_ > 0; }
  [[nodiscard]] bool ack_urgent() const { return owed_weight_ > kWindowBytes / 4; }
  // The number to acknowledge, which settles what is owed.
  std::uint64_t acknowledge();

  // The peer's close has been reached: every message before it was taken.
  [[nodiscard]] bool closed() const { return closed_; }

 private:
  std::deque<StoredChunk> waiting_;
  std::size_t waiting_weight_ = 0;
  std::size_t message_bytes_ = 0;  // Accepted so far of the newest message.
  std::string partial_;
  std::uint64_t taken_ = 0;
  std::size_t owed_weight_ = 0;
  bool closed_ = false;
};

}  // namespace towline::link
