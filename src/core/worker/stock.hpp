// What is free of one resource, and which of its units to give out next.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/amount.hpp"
#include "resources.pb.h"

namespace towline::core {

// A unit is known by its position in the resource's definition, counted across groups.
using Unit = std::uint32_t;

struct Grant {
  Amount amount = 0;
  std::vector<Unit> units;  // None of a sum. The last is shared if `amount` has a fraction.
};

// What a group has free.
struct Room {
  std::uint64_t units = 0;
  Amount largest_share = 0;  // Of one partly taken unit.
};

class Stock {
 public:
  explicit Stock(const pb::Resource& resource);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Amount total() const { return total_; }
  [[nodiscard]] Amount free() const { return free_; }
  [[nodiscard]] bool has_groups() const { return groups_.size() > 1; }
  [[nodiscard]] std::vector<Room> rooms() const;
  [[nodiscard]] std::vector<Room> rooms_when_empty() const;
  [[nodiscard]] std::string label(Unit unit) const;

  // Enough may be free and still not fit, since what is left of several units is never merged.
  [[nodiscard]] bool fits(Amount amount) const;
  // The amount must fit into the `groups`. None means all of them.
  Grant take(Amount amount, bool is_tight, std::span<const std::uint32_t> groups);
  void give_back(const Grant& grant);
  // Takes whatever is free of one unit.
  Grant take_rest_of(Unit unit);

 private:
  struct Group {
    Unit first = 0;
    std::uint32_t size = 0;
    std::vector<Unit> free;         // A stack.
    std::map<Unit, Amount> shares;  // What is free of the partly taken units.

    Unit pop();
  };

  void add_group(std::uint32_t size);
  Group& group_of(Unit unit);
  static void take_in_turn(std::vector<Group*> groups, std::uint64_t count, Grant& grant);
  static void take_tightly(std::vector<Group*> groups, std::uint64_t count, Grant& grant);
  static Unit take_share(const std::vector<Group*>& groups, Amount share);

  std::string name_;
  Amount total_;
  Amount free_;
  std::vector<Group> groups_;        // None for a sum.
  std::vector<std::string> labels_;  // None for a range.
  std::uint32_t range_start_;
};

}  // namespace towline::core
