#include "core/survey/forecast.hpp"

#include <algorithm>
#include <utility>

#include "base/limits.hpp"

namespace towline::core {
namespace {

// The pace looks back over all of these where it can, since tasks end in waves.
constexpr Duration kLeastLookBack = 30s;
constexpr int kWaves = 4;
constexpr std::uint64_t kLeastEnded = 10;
// No less says anything, be it of work or of silence.
constexpr Duration kLeastEvidence = 2s;

}  // namespace

// A pause says nothing about the pace.
void Forecast::on_start(WallTime time, bool is_alone) {
  last_start_ = std::max(last_start_, time);
  if (is_alone && time - latest_.time > kLeastLookBack) older_ = newer_ = latest_ = {time};
}

void Forecast::on_end(WallTime time, Duration ran_for) {
  if (latest_.time == WallTime{} || has_stalled(time)) older_ = newer_ = latest_ = {time - ran_for};
  latest_ = {std::max(time, latest_.time), latest_.ended + 1,
             latest_.seconds + to_seconds(ran_for)};
  const Duration span = latest_.time - newer_.time;
  if (span >= kLeastLookBack && span / kWaves >= ran_for &&
      latest_.ended - newer_.ended >= kLeastEnded) {
    older_ = std::exchange(newer_, latest_);
  }
}

double Forecast::mean_seconds() const {
  return (latest_.seconds - older_.seconds) / static_cast<double>(latest_.ended - older_.ended);
}

// As when the first tasks find their work done, and the others take hours.
bool Forecast::has_stalled(WallTime now) const {
  const Duration silence = now - std::max(latest_.time, last_start_);
  return latest_.ended > older_.ended && silence > kLeastEvidence &&
         to_seconds(silence) > kWaves * mean_seconds();
}

std::optional<Forecast::Outlook> Forecast::outlook(WallTime now, std::uint64_t waiting,
                                                   std::uint64_t running) const {
  const Duration span = latest_.time - older_.time;
  if (latest_.ended <= older_.ended || span < kLeastEvidence || has_stalled(now)) {
    return std::nullopt;
  }
  const double rate = static_cast<double>(latest_.ended - older_.ended) / to_seconds(span);
  const double for_running = (static_cast<double>(running) / rate) - to_seconds(now - latest_.time);
  const double for_youngest = mean_seconds() - to_seconds(now - last_start_);
  const double seconds =
      (static_cast<double>(waiting) / rate) + std::max({for_running, for_youngest, 0.0});
  if (!(seconds > 0)) return Outlook{rate};
  const std::chrono::duration<double> left{std::min(seconds, to_seconds(limits::kDuration))};
  return Outlook{rate, std::chrono::ceil<std::chrono::seconds>(left)};
}

pb::Forecast Forecast::saved() const {
  pb::Forecast saved;
  if (last_start_ == WallTime{}) return saved;
  saved.set_last_start(to_unix_ns(last_start_));
  for (const Mark& mark : {older_, newer_, latest_}) {
    pb::Forecast::Mark& each = *saved.add_marks();
    each.set_time(to_unix_ns(mark.time));
    each.set_ended(mark.ended);
    each.set_seconds(mark.seconds);
  }
  return saved;
}

void Forecast::restore(const pb::Forecast& saved) {
  const auto time_of = [](std::int64_t ns) {
    return std::clamp(from_unix_ns(ns), WallTime{}, WallTime{2 * limits::kDuration});
  };
  const auto mark_at = [&](int at) {
    return Mark{time_of(saved.marks(at).time()), saved.marks(at).ended(),
                saved.marks(at).seconds()};
  };
  if (saved.marks_size() != 3) return;
  older_ = mark_at(0);
  newer_ = mark_at(1);
  latest_ = mark_at(2);
  last_start_ = time_of(saved.last_start());
}

}  // namespace towline::core
