// The two directions of a channel: numbering, acknowledgement and flow control. They outlive lanes:
// whatever one may have lost is sent again under its old number, and repeats are discarded.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "link/protocol/frame.hpp"

namespace towline::link {

// A sender stops once this much is unacknowledged, and a receiver acknowledges only what its
// application has taken. So this bounds the memory that a slow reader needs.
constexpr std::size_t window_of(std::uint16_t version) {
  return std::size_t{version < 2 ? 1U : 8U} * 1024 * 1024;
}

// A chunk's share of the window, which even an empty message has.
constexpr std::size_t weight_of(std::string_view bytes) { return bytes.size() + 64; }

class Outbox {
 public:
  struct Piece {
    Chunk::Kind kind{};
    Message owner;
    std::string_view bytes;
  };

  void set_window(std::size_t weight) { window_ = weight; }

  void push(Message message);
  void push_close();

  // The weight of what may be sent now, and of the first chunk of that. Zero if there is none.
  [[nodiscard]] std::size_t sendable() const;
  [[nodiscard]] std::size_t next_weight() const;
  // Requires sendable(). Gives the chunk's number; the lowest goes first.
  std::uint64_t send();
  [[nodiscard]] const Piece& at(std::uint64_t number) const;
  void send_again(std::uint64_t number);

  Result<> acknowledge(std::uint64_t received);

  [[nodiscard]] std::size_t unacknowledged() const { return sent_weight_ + unsent_weight_; }
  [[nodiscard]] bool closing() const { return closing_; }
  [[nodiscard]] bool close_confirmed() const { return closing_ && pieces_.empty(); }

 private:
  void add(Piece piece);

  std::size_t window_ = 0;
  std::deque<Piece> pieces_;  // Unacknowledged; the first has the number `acknowledged_`.
  std::uint64_t acknowledged_ = 0;
  std::size_t sent_ = 0;  // How many of `pieces_` have been sent at least once.
  std::size_t sent_weight_ = 0;
  std::size_t unsent_weight_ = 0;
  std::set<std::uint64_t> again_;
  std::size_t again_weight_ = 0;
  bool closing_ = false;
};

class Inbox {
 public:
  void set_window(std::size_t weight) { window_ = weight; }

  Result<> accept(const Chunk& chunk);

  // The next whole message. If there is none, the parts of one count as taken.
  std::optional<std::string> take();

  [[nodiscard]] std::uint64_t taken() const { return taken_.chunks; }
  [[nodiscard]] std::uint64_t taken_weight() const { return taken_.weight; }

  // The peer's close has been reached: every message before it was taken.
  [[nodiscard]] bool closed() const { return close_arrived_ && taken_.chunks == joined_.chunks; }

 private:
  struct Progress {
    std::uint64_t chunks = 0;
    std::uint64_t weight = 0;
  };

  struct Early {
    Chunk::Kind kind{};
    std::string bytes;
  };

  struct Whole {
    std::string message;
    Progress end;
  };

  Result<> join(Chunk::Kind kind, std::string_view bytes);

  std::size_t window_ = 0;
  std::map<std::uint64_t, Early> early_;  // They overtook a chunk on another lane.
  std::size_t early_weight_ = 0;
  std::string partial_;
  std::size_t last_long_size_ = 0;
  std::deque<Whole> whole_;
  Progress joined_;
  Progress taken_;
  bool close_arrived_ = false;
};

}  // namespace towline::link
