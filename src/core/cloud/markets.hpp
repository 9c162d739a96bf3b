// The instance types and subnets of a recipe, and which of them are held for want of capacity.
#pragma once

#include <string>
#include <vector>

#include "base/time.hpp"
#include "cloud.pb.h"

namespace towline::core {

class Markets {
 public:
  explicit Markets(const pb::Recipe& recipe);

  // The best first. A type is tried in every subnet before the next type.
  [[nodiscard]] std::vector<pb::Market> open_at(Instant now) const;
  [[nodiscard]] Instant first_opening() const;

  // False if it is none of ours.
  bool hold(const pb::Market& market, Instant until);
  void lift_holds();

 private:
  struct Entry {
    pb::Market market;
    Instant held_until;
  };

  std::vector<Entry> entries_;  // Never empty.
};

// "c7i.large in subnet-1".
std::string describe(const pb::Market& market);

}  // namespace towline::core
