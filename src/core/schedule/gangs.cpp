// Multi-node tasks. They take whole workers of one group, wherever those are.
#include <algorithm>

#include "core/schedule/round.hpp"

namespace towline::core {
namespace {

// Each search goes over all seats.
constexpr int kMostSearches = 4;

}  // namespace

void Round::start_gangs(Demand& demand) {
  Loads vacant;
  for (const auto& [load, seat] : seats_by_load()) {
    if (load > 0) break;
    const Spot* spot = spot_of(seat->worker->id);
    // One outside the window has yet to be offered to those that come first.
    const auto wants_it = [&, seat = seat](const Demand& each) { return could_run(*seat, each); };
    if (spot != nullptr ? spot->is_vacant() : std::ranges::none_of(blocked_, wants_it)) {
      vacant.emplace_back(load, seat);
    }
  }
  for (const Gang& gang : form_gangs(demand, vacant)) {
    if (demand.left == 0 || budget_ == 0) return;
    const auto is_taken = [&](WorkerId worker) { return taken_whole_.contains(worker); };
    if (std::ranges::any_of(gang.workers, is_taken)) continue;
    for (const WorkerId worker : gang.workers) take_whole(worker);
    place(demand, {.worker = gang.workers.front(),
                   .tasks = 1,
                   .use = demand.use(gang.variant),
                   .other_workers = {gang.workers.begin() + 1, gang.workers.end()}});
  }
}

// The least loaded are held, and being held only lowers their load. So every round makes the same
// choice or a better one, without remembering it.
void Round::hold_gangs(const Demand& demand, std::uint64_t tasks, std::uint64_t widening) {
  if (gang_searches_ == kMostSearches) return;
  // The workers of a large enough task come free together, and need no holding.
  const std::uint32_t nodes = demand.shape().variants.front().nodes;
  Loads seats = seats_by_load();
  std::erase_if(seats, [&](const auto& each) { return each.second->worker->gang_size() >= nodes; });
  std::vector<Gang> gangs = form_gangs(demand, seats);
  if (gangs.empty()) return;
  ++gang_searches_;
  std::ranges::stable_sort(gangs, {}, &Gang::load);
  gangs.resize(std::min<std::uint64_t>(gangs.size(), tasks));

  const auto hold = [&](WorkerId worker) {
    if (take_whole(worker)) result_.reservations.push_back({worker, demand.key()});
  };
  for (const Gang& gang : gangs) std::ranges::for_each(gang.workers, hold);
  const Gang& best = gangs.front();
  const std::string& group = board_.seats.at(best.workers.front()).worker->config.group();
  for (auto each = seats.begin(); each != seats.end() && widening > 0; ++each) {
    const WorkerRecord& spare = *each->second->worker;
    if (spare.config.group() != group || taken_whole_.contains(spare.id) ||
        !suits(*each->second, demand, best.variant)) {
      continue;
    }
    hold(spare.id);
    --widening;
  }
}

// Gangs for different variants may share workers.
std::vector<Round::Gang> Round::form_gangs(const Demand& demand, const Loads& seats) const {
  std::vector<Gang> gangs;
  const std::vector<Variant>& variants = demand.shape().variants;
  for (std::uint32_t variant = 0; variant < variants.size(); ++variant) {
    if (variants[variant].nodes > seats.size()) continue;
    std::map<std::string_view, Gang> forming;  // By group.
    for (const auto& [load, seat] : seats) {
      if (taken_whole_.contains(seat->worker->id) || !suits(*seat, demand, variant)) continue;
      Gang& gang = forming[seat->worker->config.group()];
      gang.load += load;
      gang.variant = variant;
      gang.workers.push_back(seat->worker->id);
      if (gang.workers.size() == variants[variant].nodes) gangs.push_back(std::exchange(gang, {}));
    }
  }
  return gangs;
}

const Round::Loads& Round::seats_by_load() {
  if (seats_by_load_) return *seats_by_load_;
  Loads& loads = seats_by_load_.emplace();
  for (const auto& [id, seat] : board_.seats) {
    if (seat.is_open) loads.emplace_back(seat.load(), &seat);
  }
  std::ranges::stable_sort(loads, {}, &Loads::value_type::first);
  return loads;
}

// True if it is in the window.
bool Round::take_whole(WorkerId worker) {
  taken_whole_.insert(worker);
  Spot* spot = spot_of(worker);
  if (spot != nullptr) spot->take_whole();
  return spot != nullptr;
}

Spot* Round::spot_of(WorkerId worker) {
  const auto spot = std::ranges::find(spots_, worker, &Spot::id);
  return spot != spots_.end() ? &*spot : nullptr;
}

}  // namespace towline::core
