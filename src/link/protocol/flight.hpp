// What one lane has sent and the peer has not yet given a receipt for, and how fast that goes.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include "link/protocol/types.hpp"

namespace towline::link {

// On a link that has had several lanes, a receipt is sent at once for this much, and for less after
// this long.
inline constexpr std::size_t kReceiptBytes = std::size_t{32} * 1024;
inline constexpr Duration kReceiptDelay = 10ms;

class Flight {
 public:
  struct Item {
    std::uint64_t number = 0;
    std::uint64_t end = 0;  // Its offset in the lane's stream.
    Channel channel{};
  };

  void add(Instant now, const Item& item);
  void on_receipt(Instant now, std::uint64_t offset);
  // In place of receipts, which version 1 lacks.
  void on_acknowledged(std::uint64_t received);
  void on_round_trip(Duration sample);

  // When it will have waited too long for a receipt.
  [[nodiscard]] Deadline stalls_at() const;
  // Gives what other lanes must send. It is stalled until all that has arrived after all.
  std::deque<Item> abandon();
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }

  // A lane that was slow gets nothing, so only forgetting that can show that it no longer is.
  void forget_old_speed(Instant now);

  [[nodiscard]] std::size_t outstanding() const { return end_ - std::min(end_, receipt_); }
  // In bytes per second.
  [[nodiscard]] std::optional<double> speed() const;
  // Enough to keep it busy is outstanding. More would only queue in front of urgent messages.
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] Duration round_trip() const { return round_trip_; }

 private:
  std::deque<Item> items_;
  std::uint64_t end_ = 0;
  std::uint64_t receipt_ = 0;
  Instant waiting_since_;
  bool is_stalled_ = false;

  double busy_bytes_ = 0;
  Duration busy_time_{};
  Instant measured_at_;
  Duration round_trip_{};
  Duration least_round_trip_{};
};

// Whether `own` should carry the next chunk: not if the others would have delivered it, and the
// whole backlog, sooner. One of the lanes that are not stalled always should, unless it is full.
bool should_carry(const Flight& own, std::span<const Flight* const> all, std::size_t chunk,
                  std::size_t backlog);

}  // namespace towline::link
