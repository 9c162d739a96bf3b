#include "core/worker/allocator.hpp"

#include <fmt/ranges.h>

#include <map>

#include "base/random.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"
#include "core/worker/group_choice.hpp"
#include "unit/property.hpp"

namespace towline::core {
namespace {

pb::Hardware hardware_with(const std::vector<std::string>& definitions) {
  pb::Hardware hardware;
  for (const std::string& each : definitions) {
    *hardware.add_resources() = parse_resource_definition(each).value();
  }
  return hardware;
}

pb::Coupling couple(std::uint32_t cpus, std::uint32_t gpus, std::uint32_t weight = 256) {
  pb::Coupling coupling;
  coupling.set_group1(cpus);
  coupling.set_resource2(1);
  coupling.set_group2(gpus);
  coupling.set_weight(weight);
  return coupling;
}

// One resource, whose units are told by their labels.
class Shelf {
 public:
  explicit Shelf(const std::string& definition) : allocator_(hardware_with({"r=" + definition})) {}

  std::string take(std::string_view amount, pb::Need::Policy policy = pb::Need::COMPACT) {
    const Claims claims{{0, policy, parse_amount(amount).value()}};
    const auto grants = allocator_.allocate(claims);
    if (!grants) return "waits";
    std::vector<std::string> labels;
    for (const Unit unit : grants->front().units) labels.push_back(allocator_.stock(0).label(unit));
    std::string text = fmt::format("{}", fmt::join(labels, ","));
    held_[text] = {claims, *grants};
    return text;
  }

  void give_back(const std::string& labels) {
    const auto [claims, grants] = held_.extract(labels).mapped();
    allocator_.release(claims, grants);
  }

 private:
  Allocator allocator_;
  std::map<std::string, std::pair<Claims, Grants>> held_;
};

TEST(Allocator, GivesTheLastUnitsFirstAndReusesWhatCameBack) {
  Shelf shelf{"range(10-17)"};
  EXPECT_EQ(shelf.take("2"), "17,16");
  EXPECT_EQ(shelf.take("1", pb::Need::SCATTER), "15");
  shelf.give_back("17,16");
  EXPECT_EQ(shelf.take("3", pb::Need::STRICT_TIGHT), "17,16,14");
  EXPECT_EQ(shelf.take("5"), "waits");
}

TEST(Allocator, SplitsAsEachPolicySays) {
  EXPECT_EQ(Shelf{"4x4"}.take("10"), "0,1,2,3,5,6,7,9,10,11");
  EXPECT_EQ(Shelf{"4x4"}.take("10", pb::Need::TIGHT), "3,2,1,0,7,6,5,4,11,10");
  EXPECT_EQ(Shelf{"4x4"}.take("10", pb::Need::SCATTER), "1,2,3,5,6,7,10,11,14,15");
  EXPECT_EQ(Shelf{"3x2"}.take("1.5", pb::Need::SCATTER), "1,3");
  EXPECT_EQ(Shelf{"[[a,b,c],[d,e],[f]]"}.take("2"), "d,e");
}

TEST(Allocator, AStrictPolicyWaitsForWhatAnEmptyWorkerWouldGive) {
  Shelf shelf{"4x4"};
  const std::string eight = shelf.take("8", pb::Need::SCATTER);
  EXPECT_EQ(shelf.take("1", pb::Need::SCATTER), "1");
  EXPECT_EQ(shelf.take("4", pb::Need::STRICT_COMPACT), "waits");
  EXPECT_EQ(shelf.take("3", pb::Need::STRICT_TIGHT), "waits");
  EXPECT_EQ(shelf.take("4"), "4,5,8,9");
  shelf.give_back(eight);
  EXPECT_EQ(shelf.take("4", pb::Need::STRICT_COMPACT), "12,13,14,15");
}

TEST(Allocator, AFractionComesFromTheFullestUnitThatHoldsIt) {
  Shelf shelf{"[a,b,c]"};
  EXPECT_EQ(shelf.take("0.6"), "c");
  EXPECT_EQ(shelf.take("0.7"), "b");
  EXPECT_EQ(shelf.take("1.2"), "a,b");
  EXPECT_EQ(shelf.take("0.5"), "waits");
  shelf.give_back("c");
  EXPECT_EQ(shelf.take("1.1"), "c,b");
}

TEST(Allocator, ASumIsOnlySubtracted) {
  Shelf shelf{"sum(2.5)"};
  EXPECT_EQ(shelf.take("1.7", pb::Need::STRICT_COMPACT), "");
  EXPECT_EQ(shelf.take("0.8001"), "waits");
  EXPECT_EQ(shelf.take("0.8"), "");
}

TEST(Allocator, CouplingIsAPreferenceUnlessAPolicyIsStrict) {
  pb::Hardware hardware = hardware_with({"cpus=2x2", "gpus=2x1"});
  *hardware.add_couplings() = couple(0, 1);
  Allocator allocator{hardware};
  ASSERT_TRUE(allocator.allocate({{0, pb::Need::SCATTER, kUnit}}));
  EXPECT_FALSE(allocator.allocate(
      {{0, pb::Need::COMPACT, 2 * kUnit}, {1, pb::Need::STRICT_COMPACT, kUnit}}));
  EXPECT_EQ(allocator.allocate({{0, pb::Need::COMPACT, kUnit}, {1, pb::Need::COMPACT, kUnit}})
                ->at(1)
                .units[0],
            1U);
  EXPECT_TRUE(
      allocator.allocate({{0, pb::Need::COMPACT, 2 * kUnit}, {1, pb::Need::COMPACT, kUnit}}));
}

// What is in use, counted apart from the allocator.
class UnitBook {
 public:
  explicit UnitBook(const pb::Hardware& hardware) : hardware_(hardware) {}

  void enter(const Claims& claims, const Grants& grants, std::int64_t sign) {
    for (std::size_t at = 0; at < claims.size(); ++at) {
      const pb::Resource& resource = hardware_.resources(static_cast<int>(claims[at].resource));
      Amount left = claims[at].amount;
      RC_ASSERT(add({resource.name(), -1}, sign, left) <= total_of(resource));
      for (const Unit unit : grants[at].units) {
        const Amount share = std::min(left, kUnit);
        RC_ASSERT(share > 0U && unit * kUnit < total_of(resource));
        RC_ASSERT(add({resource.name(), unit}, sign, share) <= kUnit);
        left -= share;
      }
      RC_ASSERT(left == 0U || resource.kind() == pb::Resource::SUM);
    }
  }

 private:
  using Key = std::pair<std::string, std::int64_t>;

  Amount add(const Key& key, std::int64_t sign, Amount amount) {
    return static_cast<Amount>(used_[key] += sign * static_cast<std::int64_t>(amount));
  }

  const pb::Hardware& hardware_;
  std::map<Key, std::int64_t> used_;
};

TEST(Allocator, NeverGivesAUnitOutTwiceAndLosesNone) {
  pb::Hardware hardware =
      hardware_with({"a=3x4", "b=[[p],[q,r,s],[t,u]]", "c=range(3-7)", "d=sum(6.5)"});
  for (std::uint32_t group = 0; group < 3; ++group) {
    *hardware.add_couplings() = couple(group, group);
  }
  for_all([&] {
    Random random{*rc::gen::arbitrary<std::uint64_t>()};
    Allocator allocator{hardware};
    UnitBook ledger{hardware};
    std::multimap<std::uint64_t, std::pair<Claims, Grants>> held;
    const auto release_one = [&] {
      const auto [claims, grants] = held.extract(held.begin()).mapped();
      ledger.enter(claims, grants, -1);
      allocator.release(claims, grants);
    };
    for (int step = 0; step < 60; ++step) {
      if (!held.empty() && random.one_in(2)) release_one();
      std::vector<pb::Need> needs;
      for (const pb::Resource& resource : hardware.resources()) {
        const Amount amount = (1 + random.below(4)) * (random.one_in(2) ? kUnit : 3 * kUnit / 10);
        const auto policy = static_cast<pb::Need::Policy>(random.below(6));
        if (random.one_in(2)) needs.push_back(make_need(resource.name(), amount, policy));
      }
      const Claims claims = allocator.claims_of(make_variant(needs)).value();
      const auto grants = allocator.allocate(claims);
      RC_ASSERT(grants.has_value() || !held.empty());
      if (!grants) continue;
      ledger.enter(claims, *grants, 1);
      held.emplace(random.next(), std::pair{claims, *grants});
    }
    while (!held.empty()) release_one();
    pb::Variant whole_node;
    whole_node.set_nodes(1);
    const Claims everything = allocator.claims_of(whole_node).value();
    ledger.enter(everything, allocator.allocate(everything).value(), 1);
  });
}

// Straight from the manual. Each bit of a mask chooses one group.
std::optional<double> score_of(const GroupNeed& need, unsigned mask) {
  const Amount fraction = need.amount % kUnit;
  double score = 0;
  std::uint64_t units = 0;
  bool needs_a_split = fraction > 0;
  for (const Room& room : need.rooms) {
    if ((std::exchange(mask, mask >> 1U) & 1U) == 0) continue;
    const bool holds = fraction > 0 && room.largest_share >= fraction;
    score -= 1024 + (fraction == 0 ? static_cast<double>(room.units) / 32 : 0);
    score += holds ? 16 * static_cast<double>(room.largest_share) / kUnit : 0;
    units += room.units;
    needs_a_split &= !holds;
  }
  return units >= (need.amount / kUnit) + (needs_a_split ? 1 : 0) ? std::optional{score}
                                                                  : std::nullopt;
}

std::optional<double> score_of(const std::vector<GroupNeed>& needs,
                               const std::vector<pb::Coupling>& couplings, unsigned cpus,
                               unsigned gpus) {
  const auto one = score_of(needs[0], cpus);
  const auto other = score_of(needs[1], gpus);
  if (!one || !other) return std::nullopt;
  double score = *one + *other;
  for (const pb::Coupling& each : couplings) {
    score += ((cpus >> each.group1()) & (gpus >> each.group2()) & 1U) * each.weight();
  }
  return score;
}

TEST(GroupChoice, HasTheHighestScoreOfAllSets) {
  for_all([] {
    Random random{*rc::gen::arbitrary<std::uint64_t>()};
    std::vector<GroupNeed> needs{{0}, {1}};
    for (GroupNeed& need : needs) {
      need.amount = (1 + random.below(10)) * (random.one_in(2) ? kUnit : kUnit / 4);
      for (int group = 0; group < 5; ++group) {
        need.rooms.push_back({2 + random.below(4), random.below(4) * kUnit / 4});
      }
    }
    std::vector<pb::Coupling> couplings;
    for (std::uint32_t pair = 0; pair < 25; ++pair) {
      const auto weight = static_cast<std::uint32_t>(random.below(1500));
      if (random.one_in(6)) couplings.push_back(couple(pair / 5, pair % 5, weight));
    }
    double best = -1e9;
    for (unsigned sets = 0; sets < 1024; ++sets) {
      best = std::max(best, score_of(needs, couplings, sets / 32, sets % 32).value_or(best));
    }
    const GroupChoice choice = choose_groups(needs, couplings);
    std::array<unsigned, 2> masks{};
    for (std::size_t need = 0; need < 2; ++need) {
      for (const std::uint32_t group : choice.groups[need]) masks.at(need) |= 1U << group;
    }
    RC_ASSERT(score_of(needs, couplings, masks[0], masks[1]).value() == best);
    RC_ASSERT(static_cast<double>(choice.score) == best * kPoint);
  });
}

TEST(GroupChoice, TakesTheFewestOfHundredsOfUnequalCoupledGroups) {
  Random random{1};
  std::vector<GroupNeed> needs{{0, 1000 * kUnit}, {1, 700 * kUnit}};
  std::vector<pb::Coupling> couplings;
  for (std::uint32_t group = 0; group < 500; ++group) {
    for (GroupNeed& need : needs) {
      need.rooms.push_back({group % 2 == 0 ? 100 : 1 + random.below(99)});
    }
    couplings.push_back(couple(group, (group * 7) % 500));
  }
  const GroupChoice choice = choose_groups(needs, couplings);
  EXPECT_EQ(choice.groups[0].size(), 10U);
  EXPECT_EQ(choice.groups[1].size(), 7U);
}

TEST(GroupChoice, FindsTheOneCoupledPairAmongHundreds) {
  std::vector<GroupNeed> needs{{0, kUnit}, {1, kUnit}};
  std::vector<pb::Coupling> couplings;
  for (std::uint32_t group = 0; group < 200; ++group) {
    needs[0].rooms.push_back({8});
    needs[1].rooms.push_back({group == 190 ? 1U : 0U});
    couplings.push_back(couple(group, group));
  }
  EXPECT_EQ(choose_groups(needs, couplings).groups[0], std::vector{190U});
}

}  // namespace
}  // namespace towline::core
