#include "core/schedule/spot.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/schedule/packer.hpp"

namespace towline::core {
namespace {

// After a restart, tasks that were sent ahead count as running, and can exceed the total.
void subtract(Amounts& stock, const std::vector<Need>& needs, std::uint64_t tasks,
              const Amounts& total) {
  for (const Need& need : needs) {
    if (need.resource >= stock.size()) continue;
    stock[need.resource] -= std::min(stock[need.resource], tasks * need.on(total));
  }
}

Amount amount_of(ResourceId resource, const std::vector<Need>& needs, const Amounts& total) {
  const auto need = std::ranges::find(needs, resource, &Need::resource);
  return need != needs.end() ? need->on(total) : 0;
}

}  // namespace

Spot::Spot(const Seat& seat) : seat_(&seat), running_(seat.running()), free_(total()) {
  for (const auto& [use, count] : running_) subtract(free_, use.needs(), count, total());
  room_ = free_;
  for (ResourceId resource = 0; const Amount kept : seat.kept.amounts) {
    room_[resource] -= std::min(room_[resource], kept);
    ++resource;
  }
  // A task that is sent ahead would take the place that is kept.
  is_contested_ = amount_in(seat.kept.amounts, kCpuResource) > 0;
  if (seat.worker->gang_size() > 0 || seat.worker->guest) take_whole();
}

std::uint32_t Spot::running(const Use& use) const {
  const std::uint32_t* count = find_in(running_, use);
  return count != nullptr ? *count : 0;
}

std::uint32_t Spot::queued(const Use& use) const {
  const std::uint32_t* slots = find_in(seat_->slots, use);
  const std::uint32_t* held = find_in(seat_->worker->usage, use);
  return slots != nullptr && held != nullptr && *held > *slots ? *held - *slots : 0;
}

double Spot::cpu_utilization() const {
  const Amount cpus = total()[kCpuResource];
  return static_cast<double>(cpus - free_[kCpuResource]) /
         static_cast<double>(std::max<Amount>(cpus, 1));
}

double Spot::shortfall(const std::vector<Need>& needs) const {
  double largest = 0;
  for (const Need& need : needs) {
    const Amount lacking = need.on(total()) - std::min(need.on(total()), free_[need.resource]);
    largest = std::max(largest,
                       static_cast<double>(lacking) / static_cast<double>(total()[need.resource]));
  }
  return largest;
}

std::uint64_t Spot::room_by_right(const Use& use) const {
  Amounts room = total();
  for (const auto& [other, count] : running_) {
    if (other.priority >= use.priority) subtract(room, other.needs(), count, total());
  }
  return times_fitting(use.needs(), room, total());
}

void Spot::start(const Use& use, std::uint64_t tasks) {
  running_[use] += static_cast<std::uint32_t>(tasks);
  subtract(free_, use.needs(), tasks, total());
  subtract(room_, use.needs(), tasks, total());
  has_grown_ = true;
}

bool Spot::hold(const Use& use, std::uint64_t tasks) {
  bool has_changed = !std::exchange(is_contested_, true);
  for (const Need& need : use.needs()) {
    Amount& room = room_[need.resource];
    if (room == 0) continue;
    const Amount wanted = tasks * need.on(total());
    const Amount held = wanted - std::min(wanted, sure_to_be_freed(need.resource, use.needs()));
    const Amount spare = free_[need.resource] - std::min(free_[need.resource], held);
    has_changed = has_changed || spare < room;
    room = std::min(room, spare);
  }
  return has_changed;
}

// For a task to start, some task that has what it lacks must end, and frees all else that it has
// too. A task that waits for a GPU need not hold a cpu if each GPU comes free with one.
Amount Spot::sure_to_be_freed(ResourceId resource, const std::vector<Need>& needs) const {
  Amount sure = 0;
  for (const Need& lacking : needs) {
    if (free_[lacking.resource] >= lacking.on(total())) continue;
    Amount least = kLargestAmount;
    for (const auto& [use, count] : running_) {
      if (amount_of(lacking.resource, use.needs(), total()) == 0) continue;
      least = std::min(least, amount_of(resource, use.needs(), total()));
    }
    sure = std::max(sure, least);
  }
  return sure;
}

void Spot::take_whole() {
  std::ranges::fill(room_, 0);
  is_taken_ = is_contested_ = true;
}

}  // namespace towline::core
