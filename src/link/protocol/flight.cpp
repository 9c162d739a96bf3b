#include "link/protocol/flight.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace towline::link {
namespace {

// A false alarm costs only a few repeats, so this can be far shorter than TCP's own patience.
constexpr Duration kStallAfter = 80ms;
constexpr Duration kLongestQueue = 10ms;
constexpr Duration kSpeedMemory = 200ms;
constexpr Duration kSpeedLife = 2s;
constexpr double kLeastBudget = 128 * 1024;

}  // namespace

void Flight::add(Instant now, const Item& item) {
  if (outstanding() == 0) waiting_since_ = now;
  items_.push_back(item);
  end_ = item.end;
}

void Flight::on_receipt(Instant now, std::uint64_t offset) {
  if (offset <= receipt_) return;
  // With less under way, the time is mostly the peer's delay.
  if (outstanding() >= 2 * kReceiptBytes) {
    busy_bytes_ += static_cast<double>(offset - receipt_);
    busy_time_ += now - waiting_since_;
    measured_at_ = now;
    if (busy_time_ > kSpeedMemory && busy_bytes_ > 2 * kLeastBudget) {
      busy_bytes_ /= 2;
      busy_time_ /= 2;
    }
  }
  receipt_ = offset;
  waiting_since_ = now;
  while (!items_.empty() && items_.front().end <= offset) items_.pop_front();
  if (is_stalled_ && outstanding() == 0) {
    is_stalled_ = false;
    busy_bytes_ = 0;
    busy_time_ = {};
  }
}

void Flight::on_acknowledged(std::uint64_t received) {
  while (!items_.empty() && items_.front().number < received) items_.pop_front();
}

void Flight::on_round_trip(Duration sample) {
  round_trip_ = sample;
  if (least_round_trip_ == 0s || sample < least_round_trip_) least_round_trip_ = sample;
}

Deadline Flight::stalls_at() const {
  if (is_stalled_ || outstanding() == 0) return std::nullopt;
  return waiting_since_ + kStallAfter + (2 * least_round_trip_);
}

std::deque<Flight::Item> Flight::abandon() {
  is_stalled_ = true;
  return std::exchange(items_, {});
}

void Flight::forget_old_speed(Instant now) {
  if (now - measured_at_ < kSpeedLife) return;
  busy_bytes_ = 0;
  busy_time_ = {};
}

std::optional<double> Flight::speed() const {
  if (busy_bytes_ < kReceiptBytes || busy_time_ == 0s) return std::nullopt;
  return busy_bytes_ / to_seconds(busy_time_);
}

bool Flight::is_full() const {
  const double budget = speed().value_or(0) * to_seconds((2 * least_round_trip_) + kLongestQueue);
  return static_cast<double>(outstanding()) >= std::max(budget, kLeastBudget);
}

bool should_carry(const Flight& own, std::span<const Flight* const> all, std::size_t chunk,
                  std::size_t backlog) {
  if (own.is_stalled() || own.is_full()) return false;
  double fastest = 1;  // A lane that has not been measured is given the benefit of the doubt.
  for (const Flight* each : all) fastest = std::max(fastest, each->speed().value_or(0));
  const auto time_for_chunk = [&](const Flight& flight) {
    return static_cast<double>(flight.outstanding() + chunk) / flight.speed().value_or(fastest);
  };

  auto their_load = static_cast<double>(backlog);
  double their_speed = 0;
  double their_best = std::numeric_limits<double>::infinity();
  for (const Flight* other : all) {
    if (other == &own || other->is_stalled()) continue;
    their_load += static_cast<double>(other->outstanding());
    their_speed += other->speed().value_or(fastest);
    their_best = std::min(their_best, time_for_chunk(*other));
  }
  return time_for_chunk(own) <= their_best || time_for_chunk(own) <= their_load / their_speed;
}

}  // namespace towline::link
