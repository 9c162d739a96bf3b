#include "core/cloud/markets.hpp"

#include <algorithm>

namespace towline::core {
namespace {

template <class Names>
std::vector<std::string> or_any(const Names& names) {
  return names.empty() ? std::vector<std::string>{""} : std::vector(names.begin(), names.end());
}

bool covers(const std::string& ours, const std::string& named) {
  return ours.empty() || named.empty() || ours == named;
}

}  // namespace

Markets::Markets(const pb::Recipe& recipe) {
  for (const std::string& type : or_any(recipe.instance_types())) {
    for (const std::string& subnet : or_any(recipe.subnets())) {
      pb::Market& market = entries_.emplace_back().market;
      market.set_instance_type(type);
      market.set_subnet(subnet);
    }
  }
}

std::vector<pb::Market> Markets::open_at(Instant now) const {
  std::vector<pb::Market> open;
  for (const Entry& entry : entries_) {
    if (entry.held_until <= now) open.push_back(entry.market);
  }
  return open;
}

Instant Markets::first_opening() const {
  return std::ranges::min_element(entries_, {}, &Entry::held_until)->held_until;
}

bool Markets::hold(const pb::Market& market, Instant until) {
  bool is_ours = false;
  for (Entry& entry : entries_) {
    if (!covers(entry.market.instance_type(), market.instance_type()) ||
        !covers(entry.market.subnet(), market.subnet())) {
      continue;
    }
    entry.held_until = until;
    is_ours = true;
  }
  return is_ours;
}

void Markets::lift_holds() {
  for (Entry& entry : entries_) entry.held_until = {};
}

std::string describe(const pb::Market& market) {
  const std::string& type = market.instance_type();
  return (type.empty() ? "the template's type" : type) +
         (market.subnet().empty() ? "" : " in " + market.subnet());
}

}  // namespace towline::core
