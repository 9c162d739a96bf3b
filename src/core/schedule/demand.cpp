#include "core/schedule/demand.hpp"

#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/cards/fit.hpp"
#include "core/cards/window.hpp"
#include "core/model/resources.hpp"
#include "core/schedule/packer.hpp"

namespace towline::core {
namespace {

constexpr Amount kPlenty = Amount{1} << 62U;
constexpr Duration kTimeToRegister = 10s;

}  // namespace

Prospect::Prospect(const pb::Hardware& hardware, bool is_partial, const Shapes& shapes) {
  for (ResourceId resource = 0; resource < shapes.resources(); ++resource) {
    Amount total = total_of(hardware, shapes.name_of(resource));
    for (const pb::Resource& each : hardware.resources()) {
      if (shapes.name_of(resource) == kAnyCards && is_gpu_resource(each.name())) {
        total = std::max(total, total_of(each));
      }
    }
    stock.push_back(total == 0 && is_partial ? kPlenty : total);
  }
}

Duration Prospect::longest_task() const { return life - std::min(kTimeToRegister, life / 10); }

bool Prospect::suits(const Variant& variant) const {
  return variant.min_time <= longest_task() && variant.nodes <= most_nodes &&
         (variant.nodes <= 1 || has_shared_disk) && times_fitting(variant.needs, stock, stock) > 0;
}

std::optional<std::string> Prospect::objection(const Shape& shape, const Shapes& shapes) const {
  if (std::ranges::any_of(shape.variants, [this](const Variant& each) { return suits(each); })) {
    return std::nullopt;
  }
  const Variant& variant = shape.variants.front();
  for (const Need& need : variant.needs) {
    const std::string& name = shapes.name_of(need.resource);
    if (stock[need.resource] == 0) {
      return fmt::format("asks for {}, and its workers have none", name);
    }
    if (stock[need.resource] >= need.amount) continue;
    return fmt::format("asks for {} {}, and its workers have {}", format_amount(need.amount), name,
                       format_amount(stock[need.resource]));
  }
  if (variant.nodes > 1 && !has_shared_disk) {
    return fmt::format("asks for {} nodes, which takes a queue with --shared-disk", variant.nodes);
  }
  if (variant.nodes > most_nodes) {
    return fmt::format("asks for {}, and its allocations have at most {}",
                       counted(variant.nodes, "node"), most_nodes);
  }
  return fmt::format("asks for {}, and its time limit of {} leaves a task at most {}",
                     format_duration(variant.min_time), format_duration(life),
                     format_duration(longest_task()));
}

Demand::Demand(const ReadyQueue& ready, WallTime now) {
  for (const auto& [id, line] : ready.lines()) {
    const pb::Terms& terms = line.shape->terms;
    if (line.shape->is_lease() || (terms.has_window() && !is_open(terms.window(), now))) continue;
    Entry& entry = entries_.emplace_back(Entry{line.shape.get(), line.buckets.begin()->first});
    for (const auto& [priority, bucket] : line.buckets) entry.tasks += bucket.tasks;
  }
  std::ranges::stable_sort(entries_, std::greater{}, &Entry::priority);
}

// A load is repeated for as long as its tasks last, so the cost does not grow with the machines.
std::uint32_t Demand::fill(const Prospect& prospect, std::uint32_t machines) {
  std::uint32_t filled = 0;
  while (filled < machines) {
    const Load load = load_for(prospect);
    if (load.empty()) break;
    std::uint64_t times = machines - filled;
    for (const auto& [entry, tasks] : load) times = std::min(times, entry->tasks / tasks);
    for (const auto& [entry, tasks] : load) entry->tasks -= times * tasks;
    filled += static_cast<std::uint32_t>(times);
    std::erase_if(entries_, [](const Entry& each) { return each.tasks == 0; });
  }
  return filled;
}

// Empty if it would leave the machine below its minimum utilization.
Demand::Load Demand::load_for(const Prospect& prospect) {
  Load load;
  Amounts room = prospect.stock;
  for (Entry& entry : entries_) {
    std::uint64_t taken = 0;
    for (const Variant& variant : entry.shape->variants) {
      if (variant.nodes > 0 || variant.min_time > prospect.longest_task()) continue;
      const std::uint64_t tasks =
          std::min(entry.tasks - taken, times_fitting(variant.needs, room, prospect.stock));
      for (const Need& need : variant.needs) room[need.resource] -= tasks * need.on(prospect.stock);
      taken += tasks;
    }
    if (taken > 0) load.emplace_back(&entry, taken);
  }
  const Amount cpus = prospect.stock[kCpuResource];
  const auto used = static_cast<double>(cpus - room[kCpuResource]);
  const bool is_underused = used + 1e-3 < prospect.min_utilization * static_cast<double>(cpus);
  return is_underused && cpus != kPlenty ? Load{} : load;
}

// Of the tasks of the highest priority the largest goes first, since it has the least choice.
std::uint32_t Demand::take_gang(const Prospect& prospect) {
  Entry* chosen = nullptr;
  std::uint32_t nodes = 0;
  for (Entry& entry : entries_) {
    if (chosen != nullptr && entry.priority < chosen->priority) break;
    const auto& variants = entry.shape->variants;
    const auto variant = std::ranges::find_if(
        variants, [&](const Variant& each) { return each.nodes > 0 && prospect.suits(each); });
    if (entry.tasks == 0 || variant == variants.end() || variant->nodes <= nodes) continue;
    chosen = &entry;
    nodes = variant->nodes;
  }
  if (chosen != nullptr) --chosen->tasks;
  return nodes;
}

bool Demand::has_any_for(const Prospect& prospect) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.tasks > 0 && std::ranges::any_of(entry.shape->variants, [&](const Variant& each) {
             return prospect.suits(each);
           });
  });
}

}  // namespace towline::core
