#include "core/schedule/packer.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace towline::core {
namespace {

// Only the densest offers are swapped against each other. The rest fill what those leave.
constexpr std::size_t kShortlist = 12;
constexpr int kMostSweeps = 3;
constexpr int kMostTries = 6;
constexpr std::size_t kMostOffersForRetries = 1000;
constexpr double kMarkup = 1.08;
// Settles ties, and is far above the error of rounding.
constexpr double kNudge = 1e-9;

struct Candidate {
  const Offer* offer = nullptr;
  double worth = 0;
  double density = 0;
};

// One bin, and how many it holds of each candidate on a shortlist.
class Knapsack {
 public:
  Knapsack(std::span<const Candidate> candidates, const Amounts& total, Amounts& room,
           std::vector<std::uint64_t>& supply)
      : candidates_(candidates), total_(total), room_(room), supply_(supply) {}

  using Counts = std::array<std::int64_t, kShortlist>;

  // Takes what it gives out of the room and the supply.
  Counts solve() {
    top_up();
    for (int sweep = 0; sweep < kMostSweeps && is_anything_left() && improve();) ++sweep;
    return counts_;
  }

 private:
  bool improve() {
    bool has_improved = false;
    for (std::size_t out = 0; out < candidates_.size(); ++out) {
      for (std::int64_t fewer = 1; fewer <= counts_[out];
           fewer = fewer < counts_[out] ? std::min(2 * fewer, counts_[out]) : fewer + 1) {
        has_improved = try_with_fewer(out, fewer) || has_improved;
      }
    }
    return has_improved;
  }

  // Gives each other candidate the first go at the room that this makes.
  bool try_with_fewer(std::size_t out, std::int64_t fewer) {
    Counts best = counts_;
    const double before = worth();
    double best_worth = before * (1 + (kNudge / 100));
    add(out, -fewer);
    const Counts base = counts_;
    for (std::size_t in = 0; in < candidates_.size(); ++in) {
      if (in == out || !add_most(in)) continue;
      top_up();
      if (worth() > best_worth) {
        best = counts_;
        best_worth = worth() * (1 + (kNudge / 100));
      }
      go_to(base);
    }
    go_to(best);
    return worth() > before;
  }

  void top_up() {
    for (std::size_t each = 0; each < candidates_.size(); ++each) add_most(each);
  }

  bool add_most(std::size_t index) {
    const Offer& offer = *candidates_[index].offer;
    if (supply_[offer.demand] == 0) return false;
    const auto most = std::min(supply_[offer.demand], times_fitting(*offer.needs, room_, total_));
    if (most > 0) add(index, static_cast<std::int64_t>(most));
    return most > 0;
  }

  // Unsigned arithmetic wraps, so a negative count gives back.
  void add(std::size_t index, std::int64_t count) {
    const Offer& offer = *candidates_[index].offer;
    counts_[index] += count;
    supply_[offer.demand] -= count;
    for (const Need& need : *offer.needs) room_[need.resource] -= count * need.on(total_);
  }

  void go_to(const Counts& counts) {
    for (std::size_t each = 0; each < candidates_.size(); ++each) {
      if (counts[each] != counts_[each]) add(each, counts[each] - counts_[each]);
    }
  }

  [[nodiscard]] double worth() const {
    double sum = 0;
    for (std::size_t each = 0; each < candidates_.size(); ++each) {
      sum += static_cast<double>(counts_[each]) * candidates_[each].worth;
    }
    return sum;
  }

  [[nodiscard]] bool is_anything_left() const {
    return std::ranges::any_of(candidates_,
                               [&](const auto& each) { return supply_[each.offer->demand] > 0; });
  }

  std::span<const Candidate> candidates_;
  const Amounts& total_;
  Amounts& room_;
  std::vector<std::uint64_t>& supply_;
  Counts counts_{};
};

struct Packing {
  std::vector<Pick> picks;
  std::vector<std::uint64_t> left;  // Of the supply.
  double value = 0;
};

// The largest share of the room that it takes of any resource.
double bulk_of(const Offer& offer, const Amounts& room, const Amounts& total) {
  double bulk = 0;
  for (const Need& need : *offer.needs) {
    bulk = std::max(bulk,
                    static_cast<double>(need.on(total)) / static_cast<double>(room[need.resource]));
  }
  return bulk;
}

void fill(const Bin& bin, std::uint32_t number, const std::vector<double>& markups, Packing& into) {
  Amounts room = bin.room;
  std::vector<Candidate> candidates;
  candidates.reserve(bin.offers.size());
  double nudge = 1;
  for (const Offer& offer : bin.offers) {
    candidates.push_back({&offer, offer.value * markups[offer.demand] * (nudge -= kNudge)});
  }
  const auto is_out = [&](const Candidate& each) {
    return into.left[each.offer->demand] == 0 ||
           times_fitting(*each.offer->needs, room, *bin.total) == 0;
  };
  while (std::erase_if(candidates, is_out), !candidates.empty()) {
    for (Candidate& each : candidates) {
      each.density = each.worth / bulk_of(*each.offer, room, *bin.total);
    }
    const auto shortlist = std::span{candidates}.first(std::min(candidates.size(), kShortlist));
    std::ranges::partial_sort(candidates, candidates.begin() + std::ssize(shortlist),
                              [](const Candidate& left, const Candidate& right) {
                                return std::pair{left.density, right.offer} >
                                       std::pair{right.density, left.offer};
                              });
    const Knapsack::Counts counts = Knapsack{shortlist, *bin.total, room, into.left}.solve();
    for (std::size_t each = 0; each < shortlist.size(); ++each) {
      if (counts[each] == 0) continue;
      const Offer& offer = *shortlist[each].offer;
      into.picks.push_back(
          {number, offer.demand, offer.variant, static_cast<std::uint64_t>(counts[each])});
      into.value += static_cast<double>(counts[each]) * offer.value;
    }
  }
}

// Another try can help only if workers compete for some tasks while others find no place.
bool is_worth_retrying(const std::vector<Bin>& bins, const Packing& packing) {
  std::size_t offers = 0;
  std::size_t with_tasks_left = 0;
  for (const Bin& bin : bins) {
    offers += bin.offers.size();
    for (const Offer& offer : bin.offers) with_tasks_left += packing.left[offer.demand] > 0 ? 1 : 0;
  }
  return bins.size() > 1 && offers <= kMostOffersForRetries && with_tasks_left > 0 &&
         with_tasks_left < offers;
}

}  // namespace

std::uint64_t times_fitting(const std::vector<Need>& needs, const Amounts& room,
                            const Amounts& total) {
  for (const Need& need : needs) {
    if (amount_in(room, need.resource) < std::max<Amount>(need.on(total), 1)) return 0;
  }
  std::uint64_t times = UINT64_MAX;
  for (const Need& need : needs) {
    times = std::min(times, room[need.resource] / std::max<Amount>(need.on(total), 1));
  }
  return times;
}

std::vector<Pick> pack(const std::vector<Bin>& bins, const std::vector<std::uint64_t>& supply) {
  std::vector<std::uint32_t> order;
  while (order.size() < bins.size()) order.push_back(static_cast<std::uint32_t>(order.size()));
  std::vector<double> markups(supply.size(), 1);
  const auto try_once = [&] {
    Packing packing{.left = supply};
    for (const std::uint32_t bin : order) fill(bins[bin], bin, markups, packing);
    for (std::size_t demand = 0; demand < supply.size(); ++demand) {
      if (packing.left[demand] > 0) markups[demand] *= kMarkup;
    }
    return packing;
  };

  Packing best = try_once();
  for (int tries = 1; tries < kMostTries && is_worth_retrying(bins, best); ++tries) {
    // Small workers have the least choice, so they now choose first.
    std::ranges::stable_sort(order, {}, [&](std::uint32_t bin) {
      return std::pair{bins[bin].offers.size(), bins[bin].room[kCpuResource]};
    });
    Packing next = try_once();
    if (next.value > best.value * (1 + kNudge)) best = std::move(next);
  }
  std::ranges::stable_sort(best.picks, {}, &Pick::bin);
  return std::move(best.picks);
}

}  // namespace towline::core
