#include "core/worker/group_choice.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr std::int64_t kBudget = 400'000;  // Looks at a candidate or a coupling.

// A group that could give something.
struct Candidate {
  std::size_t need = 0;
  std::uint32_t group = 0;
  std::uint64_t units = 0;
  bool holds_fraction = false;
  Score score = 0;
  bool is_coupled = false;
  std::vector<std::pair<std::size_t, Score>> partners;  // Those that come before it.

  [[nodiscard]] bool is_like(const Candidate& other) const {
    return !is_coupled && !other.is_coupled && need == other.need && units == other.units &&
           score == other.score;
  }
};

// What the chosen groups give towards one need.
struct Supply {
  std::uint64_t units = 0;
  bool holds_fraction = false;

  void add(const Candidate& candidate) {
    units += candidate.units;
    holds_fraction |= candidate.holds_fraction;
  }

  [[nodiscard]] bool covers(Amount amount) const {
    return units >= (amount / kUnit) + (amount % kUnit > 0 && !holds_fraction ? 1 : 0);
  }
};

// Branch and bound over the candidates, which are ordered by need and then from large to small.
class Search {
 public:
  Search(std::span<const GroupNeed> needs, std::span<const pb::Coupling> couplings)
      : needs_(needs), supplies_(needs.size()) {
    for (std::size_t need = 0; need < needs.size(); ++need) add_candidates(need);
    is_chosen_.resize(candidates_.size());
    couple(couplings);
  }

  GroupChoice run() {
    start_with_the_largest();
    extend(0, 0);
    GroupChoice choice{best_score_, std::vector<std::vector<std::uint32_t>>(needs_.size())};
    for (std::size_t at = 0; at < candidates_.size(); ++at) {
      if (best_[at]) choice.groups[candidates_[at].need].push_back(candidates_[at].group);
    }
    for (auto& groups : choice.groups) std::ranges::sort(groups);
    return choice;
  }

 private:
  void add_candidates(std::size_t need) {
    const auto first = std::ssize(candidates_);
    const Amount fraction = needs_[need].amount % kUnit;
    for (std::uint32_t group = 0; group < needs_[need].rooms.size(); ++group) {
      const Room& room = needs_[need].rooms[group];
      const bool holds_fraction = fraction > 0 && room.largest_share >= fraction;
      if (room.units == 0 && !holds_fraction) continue;
      Score score = -1024 * kPoint;
      if (fraction == 0) score -= static_cast<Score>(room.units) * kPoint / 32;
      if (holds_fraction) score += static_cast<Score>(16 * kPoint * room.largest_share / kUnit);
      candidates_.push_back({need, group, room.units, holds_fraction, score});
    }
    std::stable_sort(candidates_.begin() + first, candidates_.end(),
                     [](const Candidate& left, const Candidate& right) {
                       return std::pair{left.units, left.score} >
                              std::pair{right.units, right.score};
                     });
    ends_.push_back(candidates_.size());
  }

  void couple(std::span<const pb::Coupling> couplings) {
    if (couplings.empty()) return;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> positions;
    for (std::size_t at = 0; at < candidates_.size(); ++at) {
      positions[{needs_[candidates_[at].need].resource, candidates_[at].group}] = at;
    }
    for (const pb::Coupling& coupling : couplings) {
      const auto* one = find_in(positions, std::pair{coupling.resource1(), coupling.group1()});
      const auto* other = find_in(positions, std::pair{coupling.resource2(), coupling.group2()});
      if (one == nullptr || other == nullptr) continue;
      candidates_[*one].is_coupled = candidates_[*other].is_coupled = true;
      candidates_[std::max(*one, *other)].partners.emplace_back(std::min(*one, *other),
                                                                coupling.weight() * kPoint);
    }
  }

  // What a candidate adds, if its partners from `open` on were all chosen too.
  Score gain_of(std::size_t at, std::size_t open) {
    Score gain = candidates_[at].score;
    for (const auto& [partner, weight] : candidates_[at].partners) {
      if (partner >= open || is_chosen_[partner]) gain += weight;
    }
    budget_ -= 1 + std::ssize(candidates_[at].partners);
    return gain;
  }

  void start_with_the_largest() {
    std::vector<Supply> supplies(needs_.size());
    for (std::size_t at = 0; at < candidates_.size(); ++at) {
      const std::size_t need = candidates_[at].need;
      if (supplies[need].covers(needs_[need].amount)) continue;
      supplies[need].add(candidates_[at]);
      is_chosen_[at] = true;
      best_score_ += gain_of(at, at);
    }
    best_ = std::exchange(is_chosen_, std::vector<bool>(candidates_.size()));
  }

  // The most that the candidates from `open` on could add. None if they cannot cover the needs.
  std::optional<Score> most_to_gain(std::size_t open) {
    Score most = 0;
    for (std::size_t need = 0, at = open; need < needs_.size(); ++need) {
      const Amount amount = needs_[need].amount;
      Supply supply = supplies_[need];
      std::ptrdiff_t fewest = supply.covers(amount) ? 0 : 1;
      gains_.clear();
      for (; at < ends_[need]; ++at) {
        gains_.push_back(gain_of(at, open));
        if (supply.units < amount / kUnit) fewest = std::ssize(gains_);
        supply.add(candidates_[at]);
      }
      if (!supply.covers(amount)) return std::nullopt;
      std::ranges::nth_element(gains_, gains_.begin() + fewest, std::greater{});
      for (const Score gain : gains_) {
        if (fewest-- > 0 || gain > 0) most += gain;
      }
    }
    return most;
  }

  [[nodiscard]] bool is_covered() const {
    return std::ranges::equal(supplies_, needs_, &Supply::covers, {}, &GroupNeed::amount);
  }

  void extend(std::size_t open, Score score) {
    if (score > best_score_ && is_covered()) {
      best_score_ = score;
      best_ = is_chosen_;
    }
    for (std::size_t at = open; at < candidates_.size() && budget_ > 0; ++at) {
      const Candidate& candidate = candidates_[at];
      if (at > open && candidate.is_like(candidates_[at - 1])) continue;
      const auto most = most_to_gain(at);
      if (!most || score + *most <= best_score_) return;

      const Supply before = supplies_[candidate.need];
      supplies_[candidate.need].add(candidate);
      is_chosen_[at] = true;
      extend(at + 1, score + gain_of(at, at));
      is_chosen_[at] = false;
      supplies_[candidate.need] = before;
    }
  }

  std::span<const GroupNeed> needs_;
  std::vector<Candidate> candidates_;
  std::vector<std::size_t> ends_;  // Of each need's candidates.
  std::vector<Supply> supplies_;
  std::vector<bool> is_chosen_;
  std::vector<bool> best_;
  Score best_score_ = 0;
  std::int64_t budget_ = kBudget;
  std::vector<Score> gains_;  // Kept only for its memory.
};

}  // namespace

GroupChoice choose_groups(std::span<const GroupNeed> needs,
                          std::span<const pb::Coupling> couplings) {
  return Search{needs, couplings}.run();
}

}  // namespace towline::core
