// Slurm nodes that are made alike, and the pool of their instances.
//
// Slurm says which nodes are to be on, and our records which instance each has. The address and the
// id in Slurm are only a copy, which is put right whenever it differs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/cloud/pool.hpp"
#include "core/slurm/settings.hpp"
#include "core/slurm/updates.hpp"

namespace towline::core {

class NodeGroup final : Pool::Tenant {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void store(Now now, pb::Queue queue) = 0;
    virtual void store(Now now, pb::Allocation instance) = 0;
    virtual void call(CloudCall call) = 0;
    virtual void note(Level level, std::string text) = 0;
    [[nodiscard]] virtual bool hears_slurm() const = 0;
  };

  // `nodes` is the latest that Slurm has said.
  NodeGroup(Instant now, const QueueRecord& record, NodeGroupSettings settings,
            const SlurmNodes& nodes, Owner& owner, Pool::Options options);

  // Gives the nodes that are powering up, and have no instance.
  std::vector<std::string> review(Now now, NodeUpdates& updates);
  // Instances that serve no node.
  [[nodiscard]] std::size_t spares() const { return spares_.size(); }
  void give_spare(Now now, const std::string& node, NodeUpdates& updates);
  // All but `kept` of them, once they have been of no use for a while.
  void release_spares(Now now, std::size_t kept);
  // An instance that came up later belongs to the node's next life.
  void on_suspended(Now now, const std::string& node, WallTime when);
  void fail_node(const std::string& node, const Pool::Hold& hold, NodeUpdates& updates) const;

  [[nodiscard]] bool is_static(const std::string& node) const {
    return settings_.static_nodes.contains(node);
  }
  [[nodiscard]] Pool& pool() { return pool_; }
  [[nodiscard]] const Pool& pool() const { return pool_; }
  void describe(Now now, pb::FleetReply& reply) const;

 private:
  void store(Now now, pb::Queue queue) override { owner_.store(now, std::move(queue)); }
  void store(Now now, pb::Allocation instance) override;
  void call(CloudCall call) override { owner_.call(std::move(call)); }
  void note(Level level, std::string text) override;
  void complain(Now now, std::string error) override;
  [[nodiscard]] Pool::Presence presence_on(const pb::Allocation& instance) const override;

  void index(Instant now, const pb::Allocation& instance);
  [[nodiscard]] const pb::Allocation* instance_of(const std::string& node) const;
  void assign(Now now, pb::Allocation instance, const std::string& node);
  void review_off(Now now, const std::string& name, const SlurmNode& node, NodeUpdates& updates);
  bool retire_if_unfit(Now now, const std::string& name, const SlurmNode& node,
                       NodeUpdates& updates);
  void review_bare(Now now, const std::string& name, const SlurmNode& node, NodeUpdates& updates);
  void review_served(Now now, const std::string& name, const SlurmNode& node, NodeUpdates& updates);
  [[nodiscard]] std::string explain(const Pool::Hold& hold) const;

  const QueueRecord& record_;
  const NodeGroupSettings settings_;
  const SlurmNodes& nodes_;
  Owner& owner_;
  const Tuning tuning_;
  Pool pool_;
  std::map<std::string, std::uint32_t> served_;  // The wanted instance of each node.
  std::map<std::uint32_t, Instant> spares_;      // Since when.
  std::map<std::uint32_t, std::uint32_t> bind_attempts_;
  std::string last_error_;
  WallTime last_error_at_;
};

}  // namespace towline::core
