#include "core/schedule/round.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/schedule/packer.hpp"

namespace towline::core {
namespace {

constexpr std::uint64_t kMostTasksPerRound = 2048;
constexpr std::uint64_t kMostAheadPerWorker = 4096;
// Emptying a worker idles about half of it for one task's time. Doing so only after this many
// turnovers bounds what fairness costs, however long tasks take.
constexpr double kPatience = 8;
constexpr std::size_t kSeatsPerOverdueHold = 16;

double weight_of(const Shape& shape) {
  return std::ranges::max_element(shape.variants, {}, &Variant::weight)->weight;
}

// Each resource counts the same, so what is scarce is worth more.
double value_of(const Variant& variant, const Amounts& own, const Amounts& everyones) {
  double share = 0;
  for (const Need& need : variant.needs) {
    share += static_cast<double>(need.on(own)) / static_cast<double>(everyones[need.resource]);
  }
  return variant.weight * share;
}

}  // namespace

Round::Round(Instant now, const ReadyQueue& ready, const Board& board, const Window& window)
    : now_(now), ready_(ready), board_(board), window_(window), budget_(kMostTasksPerRound) {
  for (const WorkerId worker : window.workers) spots_.emplace_back(board.seats.at(worker));
  std::ranges::stable_partition(spots_, [](const Spot& spot) { return !spot.seat().is_congested; });
}

Round::Result Round::play() && {
  const auto is_later = [](const Demand& left, const Demand& right) {
    if (left.priority() != right.priority()) return left.priority() < right.priority();
    return left.lot->first > right.lot->first;
  };
  std::vector<Demand> heads;  // Of each shape. Behind one that is blocked, all are.
  bool do_any_want_cards = false;
  for (const auto& [id, line] : ready_.lines()) {
    if (board_.hours.is_shut(*line.shape)) continue;
    do_any_want_cards |= line.shape->wants_cards() && !line.shape->is_lease();
    if (line.shape->wants_cards()) continue;
    if (const auto demand = demand_from(line, line.buckets.begin())) heads.push_back(*demand);
    for (const Variant& variant : line.shape->variants) {
      do_all_need_cpus_ &=
          variant.nodes > 0 || std::ranges::count(variant.needs, kCpuResource, &Need::resource) > 0;
    }
  }
  std::ranges::make_heap(heads, is_later);

  while (!heads.empty() && budget_ > 0 &&
         std::ranges::any_of(spots_, [&](const Spot& spot) { return is_in_play(spot); })) {
    std::vector<Demand> level;
    while (!heads.empty() && (level.empty() || heads.front().priority() == level[0].priority())) {
      std::ranges::pop_heap(heads, is_later);
      level.push_back(heads.back());
      heads.pop_back();
    }
    const auto has_more = [](const Demand& each) {
      return std::next(each.bucket) != each.line->buckets.end();
    };
    serve(level, !heads.empty() || do_any_want_cards || std::ranges::any_of(level, has_more));
    for (const Demand& served : level) {
      const auto next = demand_from(*served.line, std::next(served.bucket));
      if (served.left > 0 || !next) continue;
      heads.push_back(*next);
      std::ranges::push_heap(heads, is_later);
    }
  }

  result_.is_cut_short = budget_ == 0;
  for (const Spot& spot : spots_) {
    const bool is_low =
        spot.cpu_utilization() + 1e-9 < spot.seat().worker->config.min_utilization();
    if (spot.has_grown() && is_low && budget_ > 0) result_.underused.insert(spot.id());
  }
  return std::move(result_);
}

std::optional<Round::Demand> Round::demand_from(const ReadyQueue::Line& line,
                                                Buckets::const_iterator bucket) const {
  for (; bucket != line.buckets.end(); ++bucket) {
    const auto& lots = bucket->second.lots;
    Demand demand{&line, bucket, lots.begin(), 0, bucket->second.tasks};
    for (const JobId job : window_.passed_over) {
      for (auto lot = lots.lower_bound({job}); lot != lots.end() && lot->first.job == job; ++lot) {
        demand.left -= lot->second->offered;
      }
    }
    skip_passed_over(demand);
    if (demand.left > 0) return demand;
  }
  return std::nullopt;
}

void Round::skip_passed_over(Demand& demand) const {
  while (demand.left > 0 && window_.passed_over.contains(demand.lot->first.job)) ++demand.lot;
}

void Round::serve(std::vector<Demand>& level, bool has_lower) {
  serve_overdue(level);
  for (Demand& demand : level) {
    if (demand.shape().is_multi_node()) start_gangs(demand);
  }
  pack_onto_spots(level);
  for (Demand& demand : level) send_ahead(demand);
  for (const Demand& demand : level) {
    if (demand.left == 0) continue;
    if (demand.shape().is_multi_node()) {
      // Even against nobody: a worker that is held does not reach its idle timeout.
      hold_gangs(demand, demand.left, widening(demand, 1));
    } else if (has_lower) {
      const std::uint64_t due = demand.left * (1 + widening(demand, 1));
      hold_for(demand, due - std::min(due, board_.reservations.tasks_of(demand.key())), false);
      blocked_.push_back(demand);
    }
  }
}

// Value alone would starve the large, which never find room, and the light, which never win it.
void Round::serve_overdue(std::vector<Demand>& level) {
  double heaviest = 0;
  for (const Demand& demand : level) heaviest = std::max(heaviest, weight_of(demand.shape()));
  Demand* most_overdue = nullptr;
  double longest = kPatience;
  for (Demand& demand : level) {
    const double waited = (board_.turnover - board_.last_served.at(demand.shape().id)) *
                          weight_of(demand.shape()) / heaviest;
    if (waited <= kPatience) continue;
    if (demand.shape().is_multi_node()) {
      const std::uint64_t before = demand.left;
      start_gangs(demand);
      if (demand.left == before) hold_gangs(demand, 1, widening(demand, kPatience));
    } else if (waited > longest &&
               board_.reservations.tasks_of(demand.key()) <= widening(demand, kPatience) &&
               std::ranges::any_of(
                   spots_, [&](const Spot& spot) { return could_run(spot.seat(), demand); })) {
      longest = waited;
      most_overdue = &demand;
    }
  }
  if (most_overdue == nullptr) return;

  const std::vector<Variant>& variants = most_overdue->shape().variants;
  for (Spot& spot : spots_) {
    for (std::uint32_t variant = 0; variant < variants.size(); ++variant) {
      if (times_fitting(variants[variant].needs, spot.room(), spot.total()) > 0 &&
          accepts(spot, *most_overdue, variant)) {
        return start(*most_overdue, spot, variant, 1);
      }
    }
  }
  if (widening(*most_overdue, kPatience) > 0 ||
      board_.reservations.for_overdue() <= board_.seats.size() / kSeatsPerOverdueHold) {
    hold_for(*most_overdue, 1, true);
  }
}

void Round::pack_onto_spots(std::vector<Demand>& level) {
  std::vector<Bin> bins;
  std::vector<Spot*> spots;
  for (Spot& spot : spots_) {
    if (do_all_need_cpus_ && spot.room()[kCpuResource] == 0) continue;
    Bin bin{&spot.total(), spot.room()};
    for (std::uint32_t demand = 0; demand < level.size(); ++demand) {
      const std::vector<Variant>& variants = level[demand].shape().variants;
      for (std::uint32_t number = 0; number < variants.size(); ++number) {
        const Variant& variant = variants[number];
        if (variant.nodes == 0 && times_fitting(variant.needs, bin.room, spot.total()) > 0 &&
            accepts(spot, level[demand], number)) {
          bin.offers.push_back(
              {demand, number, &variant.needs, value_of(variant, spot.total(), board_.stock)});
        }
      }
    }
    if (bin.offers.empty()) continue;
    bins.push_back(std::move(bin));
    spots.push_back(&spot);
  }
  if (bins.empty()) return;

  std::vector<std::uint64_t> supply;
  supply.reserve(level.size());
  for (const Demand& demand : level) supply.push_back(demand.left);
  for (const Pick& pick : pack(bins, supply)) {
    start(level[pick.demand], *spots[pick.bin], pick.variant, pick.tasks);
  }
}

// A task that is sent ahead takes no room: it rides on that of one like it, which is running.
void Round::send_ahead(Demand& demand) {
  for (Spot& spot : spots_) {
    if (demand.left == 0) return;
    if (demand.lot->second->never_restart || demand.lot->second->is_rationed) return;
    const std::uint64_t per_slot = board_.paces.ahead_per_slot(demand.lot->first.job);
    if (per_slot == 0) return;
    const auto wants_it = [&](const Demand& each) { return could_run(spot.seat(), each); };
    if (spot.is_contested() || spot.seat().is_congested ||
        std::ranges::any_of(blocked_, wants_it)) {
      continue;
    }
    for (std::uint32_t variant = 0; variant < demand.shape().variants.size(); ++variant) {
      const Use use = demand.use(variant);
      const std::uint64_t length = std::min(spot.running(use) * per_slot, kMostAheadPerWorker);
      if (length <= spot.queued(use) || demand.left == 0 || !accepts(spot, demand, variant)) {
        continue;
      }
      const std::uint64_t in_lot = demand.lot->second->offered - demand.taken_from_lot;
      place(demand, {.worker = spot.id(),
                     .tasks = std::min(length - spot.queued(use), in_lot),
                     .use = use,
                     .is_ahead = true,
                     .slots = spot.running(use)});
      break;
    }
  }
}

// The room that is held may be behind a task that runs for days. So for each `patience` that it
// does not come free, as much again is held elsewhere.
std::uint64_t Round::widening(const Demand& demand, double patience) const {
  const double* since = find_in(board_.holding_since, demand.shape().id);
  const double waited = since != nullptr ? (board_.turnover - *since) / patience : 0;
  return static_cast<std::uint64_t>(std::min(waited, static_cast<double>(board_.seats.size())));
}

// On the spots that are nearest to having room.
void Round::hold_for(const Demand& demand, std::uint64_t tasks, bool is_overdue) {
  struct Choice {
    double shortfall = 0;
    Spot* spot = nullptr;
    std::uint32_t variant = 0;
  };
  std::vector<Choice> choices;
  const std::vector<Variant>& variants = demand.shape().variants;
  for (Spot& spot : spots_) {
    if (tasks == 0 || !is_in_play(spot) || window_.barred.contains({spot.id(), demand.key()})) {
      continue;
    }
    std::optional<Choice> nearest;
    for (std::uint32_t variant = 0; variant < variants.size(); ++variant) {
      if (!spot.seat().could_run(demand.shape(), variants[variant], now_)) continue;
      const double shortfall = spot.shortfall(variants[variant].needs);
      if (!nearest || shortfall < nearest->shortfall) nearest = {shortfall, &spot, variant};
    }
    if (nearest) choices.push_back(*nearest);
  }
  std::ranges::sort(choices, {},
                    [](const Choice& each) { return std::pair{each.shortfall, each.spot->id()}; });
  for (const auto& [shortfall, spot, variant] : choices) {
    if (tasks == 0) return;
    const Use use = demand.use(variant);
    const std::uint64_t here =
        std::clamp<std::uint64_t>(spot->room_by_right(use), 1, std::min(tasks, demand.left));
    if (spot->hold(use, here)) {
      result_.reservations.push_back({spot->id(), demand.key(), here, demand.left, is_overdue});
    }
    tasks -= here;
  }
}

void Round::start(Demand& demand, Spot& spot, std::uint32_t variant, std::uint64_t tasks) {
  const Use use = demand.use(variant);
  spot.start(use, place(demand, {.worker = spot.id(), .tasks = tasks, .use = use}));
}

// Takes the tasks from the oldest lots. Gives how many the budget allowed.
std::uint64_t Round::place(Demand& demand, Placement placement) {
  const std::uint64_t tasks = std::min(placement.tasks, budget_);
  budget_ -= tasks;
  for (std::uint64_t wanted = tasks; wanted > 0; wanted -= placement.tasks) {
    const std::uint64_t in_lot = demand.lot->second->offered;
    placement.lot = demand.lot->first;
    placement.tasks = std::min(wanted, in_lot - demand.taken_from_lot);
    result_.placements.push_back(placement);
    demand.left -= placement.tasks;
    demand.taken_from_lot += placement.tasks;
    if (demand.taken_from_lot < in_lot) continue;
    demand.taken_from_lot = 0;
    ++demand.lot;
    skip_passed_over(demand);
  }
  return tasks;
}

bool Round::accepts(const Spot& spot, const Demand& demand, std::uint32_t variant) const {
  return suits(spot.seat(), demand, variant) && !window_.barred.contains({spot.id(), demand.key()});
}

bool Round::suits(const Seat& seat, const Demand& demand, std::uint32_t variant) const {
  return seat.could_run(demand.shape(), demand.shape().variants[variant], now_) &&
         (seat.refused.empty() || !seat.refused.contains(demand.use(variant)));
}

bool Round::could_run(const Seat& seat, const Demand& demand) const {
  return seat.could_run(demand.shape(), now_);
}

// Whether anything more could be started or queued there.
bool Round::is_in_play(const Spot& spot) const {
  if (!spot.is_contested() || spot.room()[kCpuResource] > 0) return true;
  return !do_all_need_cpus_ && std::ranges::max(spot.room()) > 0;
}

}  // namespace towline::core
