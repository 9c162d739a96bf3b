// Picks the units that a task gets. The server only counts amounts, so whether a request can be
// placed under its policies is known here alone.
#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "cards.pb.h"
#include "core/worker/stock.hpp"

namespace towline::core {

// A need, in the terms of one allocator.
struct Claim {
  std::uint32_t resource = 0;
  pb::Need::Policy policy{};
  Amount amount = 0;

  auto operator<=>(const Claim&) const = default;
};

using Claims = std::vector<Claim>;
using Grants = std::vector<Grant>;  // One for each claim.

class Allocator {
 public:
  explicit Allocator(const pb::Hardware& hardware);

  // In the order of the needs. Whole nodes claim everything. None if a resource is not here at all.
  [[nodiscard]] std::optional<Claims> claims_of(const pb::Variant& variant) const;
  [[nodiscard]] bool has_free_amounts(const Claims& claims) const;
  // None if amounts are short, fractions are scattered, or a strict policy would rather wait.
  std::optional<Grants> allocate(const Claims& claims);
  // Likewise, but with no unit that is one of those cards.
  std::optional<Grants> allocate(const Claims& claims, const std::vector<const pb::Card*>& avoided);
  void release(const Claims& claims, const Grants& grants);

  [[nodiscard]] const Stock& stock(std::uint32_t resource) const { return stocks_.at(resource); }
  [[nodiscard]] const Stock* find(std::string_view name) const;

 private:
  using Groups = std::vector<std::vector<std::uint32_t>>;

  [[nodiscard]] bool chooses_groups(const Claim& claim) const;
  // For those of the claims that choose any.
  [[nodiscard]] std::optional<Groups> groups_for(const Claims& claims) const;

  std::vector<Stock> stocks_;
  std::vector<pb::Coupling> couplings_;
  std::set<Claims> refused_;  // Since the last change, so that a long queue costs one search.
};

}  // namespace towline::core
