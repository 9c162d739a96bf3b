#include "core/worker/allocator.hpp"

#include <algorithm>

#include "core/worker/group_choice.hpp"

namespace towline::core {
namespace {

constexpr Score kStrictTolerance = kPoint / 10;

bool is_strict(const Claim& claim) {
  return claim.policy == pb::Need::STRICT_COMPACT || claim.policy == pb::Need::STRICT_TIGHT;
}

bool is_tight(const Claim& claim) {
  return claim.policy == pb::Need::TIGHT || claim.policy == pb::Need::STRICT_TIGHT;
}

}  // namespace

Allocator::Allocator(const pb::Hardware& hardware)
    : stocks_(hardware.resources().begin(), hardware.resources().end()),
      couplings_(hardware.couplings().begin(), hardware.couplings().end()) {}

const Stock* Allocator::find(std::string_view name) const {
  const auto found = std::ranges::find(stocks_, name, &Stock::name);
  return found == stocks_.end() ? nullptr : &*found;
}

std::optional<Claims> Allocator::claims_of(const pb::Variant& variant) const {
  Claims claims;
  if (variant.nodes() > 0) {
    for (std::uint32_t resource = 0; resource < stocks_.size(); ++resource) {
      claims.push_back({resource, pb::Need::ALL, stocks_[resource].total()});
    }
    return claims;
  }
  for (const pb::Need& need : variant.needs()) {
    const Stock* stock = find(need.resource());
    if (stock == nullptr) return std::nullopt;
    claims.push_back({static_cast<std::uint32_t>(stock - stocks_.data()), need.policy(),
                      need.policy() == pb::Need::ALL ? stock->total() : need.amount()});
  }
  return claims;
}

bool Allocator::has_free_amounts(const Claims& claims) const {
  return std::ranges::all_of(
      claims, [&](const Claim& claim) { return claim.amount <= stocks_[claim.resource].free(); });
}

bool Allocator::chooses_groups(const Claim& claim) const {
  return stocks_[claim.resource].has_groups() && claim.policy != pb::Need::SCATTER &&
         claim.policy != pb::Need::ALL;
}

std::optional<Allocator::Groups> Allocator::groups_for(const Claims& claims) const {
  std::vector<GroupNeed> needs;
  bool waits_for_the_best = false;
  for (const Claim& claim : claims) {
    const Stock& stock = stocks_[claim.resource];
    if (!stock.fits(claim.amount)) return std::nullopt;
    if (!chooses_groups(claim)) continue;
    needs.push_back({claim.resource, claim.amount, stock.rooms()});
    waits_for_the_best |= is_strict(claim);
  }
  GroupChoice choice = choose_groups(needs, couplings_);
  if (waits_for_the_best) {
    for (GroupNeed& need : needs) need.rooms = stocks_[need.resource].rooms_when_empty();
    if (choice.score < choose_groups(needs, couplings_).score - kStrictTolerance) {
      return std::nullopt;
    }
  }
  return std::move(choice.groups);
}

std::optional<Grants> Allocator::allocate(const Claims& claims) {
  if (refused_.contains(claims)) return std::nullopt;
  const auto groups = groups_for(claims);
  if (!groups) {
    refused_.insert(claims);
    return std::nullopt;
  }
  refused_.clear();
  Grants grants;
  auto chosen = groups->begin();
  for (const Claim& claim : claims) {
    const auto from = chooses_groups(claim) ? *chosen++ : std::span<const std::uint32_t>{};
    grants.push_back(stocks_[claim.resource].take(claim.amount, is_tight(claim), from));
  }
  return grants;
}

std::optional<Grants> Allocator::allocate(const Claims& claims,
                                          const std::vector<const pb::Card*>& avoided) {
  Claims set_aside;
  Grants rests;
  for (const pb::Card* card : avoided) {
    for (const Claim& claim : claims) {
      if (stocks_[claim.resource].name() != card->resource()) continue;
      set_aside.push_back(claim);
      rests.push_back(stocks_[claim.resource].take_rest_of(card->unit()));
    }
  }
  std::optional<Grants> grants = allocate(claims);
  if (!set_aside.empty()) release(set_aside, rests);
  return grants;
}

void Allocator::release(const Claims& claims, const Grants& grants) {
  refused_.clear();
  for (std::size_t at = 0; at < claims.size(); ++at) {
    stocks_[claims[at].resource].give_back(grants.at(at));
  }
}

}  // namespace towline::core
