#include "core/schedule/shuns.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr Duration kWaitForAnother = 5s;

}  // namespace

bool has_alternative(Instant now, const Shape& shape, WorkerId shunned, const Seats& seats) {
  return std::ranges::any_of(seats, [&](const auto& entry) {
    const auto& [id, seat] = entry;
    const bool may_decline = seat.worker->is_idle() && seat.worker->config.min_utilization() > 0;
    return id != shunned && seat.is_open && !may_decline && seat.could_run(shape, now);
  });
}

void Shuns::on_ready(Instant now, const Shape& shape, const Seats& seats) {
  if (shape.shuns == WorkerId{} || !shunned_.emplace(shape.id, shape.shuns).second) return;
  patience_.set(shape.id,
                has_alternative(now, shape, shape.shuns, seats) ? now + kWaitForAnother : now);
}

void Shuns::on_placed(Instant now, const Shape& shape, WorkerId worker) {
  if (worker != shape.shuns && patience_.contains(shape.id)) {
    patience_.set(shape.id, now + kWaitForAnother);
  }
}

std::vector<WorkerId> Shuns::review(Instant now, const ReadyQueue& ready,
                                    const Quarantine& quarantine, Seats& seats) {
  std::erase_if(shunned_, [&](const auto& entry) {
    const auto [shape, worker] = entry;
    Seat* seat = find_in(seats, worker);
    if (!ready.lines().contains(shape)) {
      if (seat != nullptr) seat->tolerated.erase(shape);
      patience_.erase(shape);
      return true;
    }
    const bool is_new_seat = seat != nullptr && !seat->tolerated.contains(shape);
    if (is_new_seat && !patience_.contains(shape)) patience_.set(shape, now);
    return false;
  });
  std::vector<WorkerId> tolerated;
  while (const auto id = patience_.take_due(now)) {
    const Shape& shape = *ready.lines().at(*id).shape;
    // A worker that fails all it gets would use up their retries.
    if (quarantine.suspects(shape.shuns) && has_alternative(now, shape, shape.shuns, seats)) {
      patience_.set(*id, now + kWaitForAnother);
    } else if (Seat* seat = find_in(seats, shape.shuns)) {
      seat->tolerated.insert(*id);
      tolerated.push_back(shape.shuns);
    }
  }
  return tolerated;
}

}  // namespace towline::core
