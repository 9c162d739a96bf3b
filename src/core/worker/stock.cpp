#include "core/worker/stock.hpp"

#include <algorithm>
#include <utility>

#include "core/model/resources.hpp"

namespace towline::core {

Unit Stock::Group::pop() {
  const Unit unit = free.back();
  free.pop_back();
  return unit;
}

Stock::Stock(const pb::Resource& resource)
    : name_(resource.name()),
      total_(total_of(resource)),
      free_(total_),
      range_start_(resource.first()) {
  if (resource.kind() == pb::Resource::RANGE) add_group(static_cast<std::uint32_t>(total_ / kUnit));
  for (const pb::Resource::Group& group : resource.groups()) {
    add_group(static_cast<std::uint32_t>(group.labels_size()));
    labels_.insert(labels_.end(), group.labels().begin(), group.labels().end());
  }
}

void Stock::add_group(std::uint32_t size) {
  const Unit first = groups_.empty() ? 0 : groups_.back().first + groups_.back().size;
  Group& group = groups_.emplace_back(Group{first, size});
  for (Unit unit = first; unit < first + size; ++unit) group.free.push_back(unit);
}

Stock::Group& Stock::group_of(Unit unit) {
  return *std::prev(std::ranges::upper_bound(groups_, unit, {}, &Group::first));
}

std::vector<Room> Stock::rooms() const {
  std::vector<Room> rooms;
  for (const Group& group : groups_) {
    Room& room = rooms.emplace_back(Room{group.free.size()});
    for (const auto& [unit, share] : group.shares) {
      room.largest_share = std::max(room.largest_share, share);
    }
  }
  return rooms;
}

std::vector<Room> Stock::rooms_when_empty() const {
  std::vector<Room> rooms;
  rooms.reserve(groups_.size());
  for (const Group& group : groups_) rooms.push_back({group.size});
  return rooms;
}

std::string Stock::label(Unit unit) const {
  return labels_.empty() ? std::to_string(range_start_ + unit) : labels_.at(unit);
}

bool Stock::fits(Amount amount) const {
  if (groups_.empty()) return amount <= free_;
  Room all;
  for (const Room& room : rooms()) {
    all = {all.units + room.units, std::max(all.largest_share, room.largest_share)};
  }
  return all.units >= (amount / kUnit) + (all.largest_share < amount % kUnit ? 1 : 0);
}

Grant Stock::take(Amount amount, bool is_tight, std::span<const std::uint32_t> groups) {
  free_ -= amount;
  Grant grant{amount};
  if (groups_.empty()) return grant;

  std::vector<Group*> chosen(groups.empty() ? groups_.size() : groups.size());
  for (std::size_t at = 0; at < chosen.size(); ++at) {
    chosen[at] = &groups_.at(groups.empty() ? at : groups[at]);
  }
  if (is_tight) {
    take_tightly(chosen, amount / kUnit, grant);
  } else {
    take_in_turn(chosen, amount / kUnit, grant);
    if (has_groups()) std::ranges::sort(grant.units);
  }
  if (amount % kUnit == 0) return grant;

  // A unit that has to be split comes from the group that has given least, or for `tight` most.
  std::map<const Group*, std::int64_t> given;
  for (const Unit unit : grant.units) given[&group_of(unit)] += is_tight ? -1 : 1;
  std::ranges::stable_sort(chosen, {}, [&](const Group* group) { return given[group]; });
  grant.units.push_back(take_share(chosen, amount % kUnit));
  return grant;
}

void Stock::take_in_turn(std::vector<Group*> groups, std::uint64_t count, Grant& grant) {
  while (grant.units.size() < count) {
    std::erase_if(groups, [](const Group* group) { return group->free.empty(); });
    for (Group* group : groups) {
      if (grant.units.size() < count) grant.units.push_back(group->pop());
    }
  }
}

void Stock::take_tightly(std::vector<Group*> groups, std::uint64_t count, Grant& grant) {
  const auto room = [](const Group* group) { return group->free.size(); };
  std::ranges::stable_sort(groups, std::greater{}, room);
  for (auto largest = groups.begin(); grant.units.size() < count; ++largest) {
    const std::uint64_t missing = count - grant.units.size();
    Group* source = *largest;
    for (auto other = largest; other != groups.end() && room(*other) >= missing; ++other) {
      if (room(*other) < room(source)) source = *other;
    }
    while (grant.units.size() < count && room(source) > 0) grant.units.push_back(source->pop());
  }
}

Unit Stock::take_share(const std::vector<Group*>& groups, Amount share) {
  Group* owner = nullptr;
  Unit unit = 0;
  Amount least_room = kUnit;
  for (Group* group : groups) {
    for (const auto& [candidate, room] : group->shares) {
      if (room < share || room >= least_room) continue;
      owner = group;
      unit = candidate;
      least_room = room;
    }
  }
  if (owner == nullptr) {
    owner = *std::ranges::find_if(groups, [](const Group* group) { return !group->free.empty(); });
    unit = owner->pop();
  }
  owner->shares[unit] = least_room - share;
  return unit;
}

Grant Stock::take_rest_of(Unit unit) {
  Group& group = group_of(unit);
  Amount rest = std::erase(group.free, unit) > 0 ? kUnit : 0;
  if (const auto share = group.shares.find(unit); share != group.shares.end()) {
    rest = std::exchange(share->second, 0);
  }
  free_ -= rest;
  return rest > 0 ? Grant{rest, {unit}} : Grant{};
}

void Stock::give_back(const Grant& grant) {
  free_ += grant.amount;
  Amount share = grant.amount % kUnit;
  for (std::size_t at = grant.units.size(); at-- > 0; share = 0) {
    const Unit unit = grant.units[at];
    Group& group = group_of(unit);
    if (share > 0) {
      group.shares.at(unit) += share;
      if (group.shares.at(unit) < kUnit) continue;
      group.shares.erase(unit);
    }
    group.free.push_back(unit);
  }
}

}  // namespace towline::core
