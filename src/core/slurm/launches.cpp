// How nodes that are powering up get their instances.
//
// Instances are launched as spares, and handed out when there are enough for a whole party. So what
// is left over from a party that fails serves the next.
#include <algorithm>

#include "base/containers.hpp"
#include "core/slurm/node_manager.hpp"

namespace towline::core {
namespace {

constexpr int kTicksForAnnouncement = 2;

// What one pass has promised of a group's instances.
struct Promises {
  std::size_t spares = 0;
  std::uint32_t count = 0;  // Of the order to make.
  std::uint32_t least = 0;
};

}  // namespace

void NodeManager::review(Now now) {
  NodeUpdates updates;
  serve(now, form_parties(now, updates), updates);
  std::ranges::move(updates.commands(binding_.value()), std::back_inserter(updates_));
  if (!updates_.empty()) has_fresh_nodes_ = false;
}

// Jobs first, in their order.
std::vector<NodeManager::Party> NodeManager::form_parties(Now now, NodeUpdates& updates) {
  std::map<std::uint64_t, Party> by_job;
  std::vector<Party> singles;
  std::map<std::string, Instant> unannounced;
  for (auto& [id, group] : groups_) {
    for (const std::string& node : group.review(now, updates)) {
      const std::uint64_t* job = find_in(jobs_, node);
      if (job == nullptr && settings_.is_all_or_nothing) {
        // Slurm marks a node before it runs the program that tells us its job.
        const Instant due_at = now.instant + (kTicksForAnnouncement * tuning_.tick);
        const Instant until = unannounced_.try_emplace(node, due_at).first->second;
        unannounced[node] = until;
        if (now.instant < until) read_by(until);
        if (now.instant < until) continue;
      }
      if (job != nullptr && *job != 0 && settings_.is_all_or_nothing && !group.is_static(node)) {
        by_job[*job][id].push_back(node);
      } else {
        singles.push_back({{id, {node}}});
      }
    }
  }
  unannounced_ = std::move(unannounced);
  std::vector<Party> parties;
  parties.reserve(by_job.size() + singles.size());
  for (auto& [job, party] : by_job) parties.push_back(std::move(party));
  std::ranges::move(singles, std::back_inserter(parties));
  return parties;
}

void NodeManager::serve(Now now, const std::vector<Party>& parties, NodeUpdates& updates) {
  std::map<QueueId, Promises> promised;
  const auto lacking = [&](QueueId id, std::size_t nodes) {
    return nodes - std::min(nodes, groups_.at(id).spares() - promised[id].spares);
  };
  for (const Party& party : parties) {
    bool is_complete = true;
    std::optional<std::pair<const NodeGroup*, Pool::Hold>> obstacle;
    for (const auto& [id, nodes] : party) {
      if (lacking(id, nodes.size()) == 0) continue;
      is_complete = false;
      const NodeGroup& group = groups_.at(id);
      const auto hold = group.pool().hold(now.instant);
      if (hold && group.pool().on_order() == 0) obstacle = {&group, *hold};
    }
    for (const auto& [id, nodes] : party) {
      for (const std::string& node : nodes) {
        if (is_complete) groups_.at(id).give_spare(now, node, updates);
        if (obstacle) obstacle->first->fail_node(node, obstacle->second, updates);
        if (is_complete || obstacle) jobs_.erase(node);
      }
      if (is_complete || obstacle) continue;
      const auto more = static_cast<std::uint32_t>(lacking(id, nodes.size()));
      Promises& promises = promised[id];
      promises.spares += nodes.size() - more;
      // A job has an order to itself, and single nodes share one.
      if (promises.count == 0) promises.least = more;
      if (promises.count == 0 || (promises.least == 1 && more == 1)) promises.count += more;
    }
  }

  for (auto& [id, group] : groups_) {
    const Promises& promises = promised[id];
    group.release_spares(now, promises.spares);
    if (promises.count == 0 || !group.pool().may_order(now.instant)) continue;
    pb::Order wish;
    wish.set_count(promises.count);
    wish.set_least(promises.least);
    group.pool().order(now, std::move(wish));
  }
}

}  // namespace towline::core
