#include "core/survey/forecast.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace towline::core {
namespace {

// The rate looks back over at least all of these, since tasks end in waves.
constexpr Duration kLeastLookBack = 30s;
constexpr int kLeastWaves = 4;
constexpr std::uint64_t kLeastEnded = 10;

}  // namespace

// A pause says nothing about the pace.
void Forecast::on_lone_start(WallTime time) {
  if (time - latest_.time > kLeastLookBack) older_ = newer_ = latest_ = {time};
}

void Forecast::on_end(WallTime time, Duration ran_for) {
  if (latest_.time == WallTime{}) older_ = newer_ = {time - ran_for};
  latest_ = {std::max(time, latest_.time), latest_.ended + 1};
  const Duration span = latest_.time - newer_.time;
  if (span >= kLeastLookBack && span / kLeastWaves >= ran_for &&
      latest_.ended - newer_.ended >= kLeastEnded) {
    older_ = std::exchange(newer_, latest_);
  }
}

double Forecast::tasks_per_second() const {
  const Duration span = latest_.time - older_.time;
  return span > 0s ? static_cast<double>(latest_.ended - older_.ended) / to_seconds(span) : 0;
}

std::optional<Duration> Forecast::time_left(WallTime now, std::uint64_t waiting,
                                            std::uint64_t running) const {
  const double rate = tasks_per_second();
  if (rate == 0) return std::nullopt;
  const double for_waiting = static_cast<double>(waiting) / rate;
  const double for_running = (static_cast<double>(running) / rate) - to_seconds(now - latest_.time);
  const double seconds = for_waiting + std::max(for_running, 0.0);
  if (seconds <= 0) return std::nullopt;  // The last ones take longer than the others did.
  return std::chrono::ceil<std::chrono::seconds>(
      std::chrono::duration<double>{std::min(seconds, to_seconds(limits::kDuration))});
}

}  // namespace towline::core
