#include "core/slurm/node_group.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/cloud/recipe.hpp"

namespace towline::core {
namespace {

using Ending = Pool::Ending;

constexpr std::uint32_t kMostBindAttempts = 5;

// What an administrator has set aside stays so.
bool may_return_to_service(const SlurmNode& node) {
  return node.reason.contains(kOurReason) || node.reason.starts_with("ResumeTimeout") ||
         node.reason.starts_with("Not responding") ||
         node.reason.starts_with("Node unexpectedly rebooted");
}

}  // namespace

NodeGroup::NodeGroup(Instant now, const QueueRecord& record, NodeGroupSettings settings,
                     const SlurmNodes& nodes, Owner& owner, Pool::Options options)
    : record_(record),
      settings_(std::move(settings)),
      nodes_(nodes),
      owner_(owner),
      tuning_(options.tuning),
      pool_(now, record, *this, std::move(options)),
      last_error_(record.queue.last_boot_failure()) {
  for (const auto& [number, instance] : record.open) index(now, instance);
}

std::vector<std::string> NodeGroup::review(Now now, NodeUpdates& updates) {
  std::vector<std::string> waiting;
  for (const std::string& name : settings_.nodes) {
    const SlurmNode* node = find_in(nodes_, name);
    if (node == nullptr || node->is_rebooting()) continue;
    if (node->is_off()) {
      review_off(now, name, *node, updates);
      continue;
    }
    if (retire_if_unfit(now, name, *node, updates)) continue;
    const pb::Allocation* instance = instance_of(name);
    if (instance != nullptr && instance->has_booted() && node->is("POWERING_UP")) {
      pool_.release(now, instance->number(), "its node was powered down", Ending::routine);
    }
    if (instance_of(name) == nullptr) review_bare(now, name, *node, updates);
    if (instance_of(name) != nullptr) {
      review_served(now, name, *node, updates);
    } else if (node->is("POWERING_UP")) {
      waiting.push_back(name);
    }
  }
  return waiting;
}

void NodeGroup::review_off(Now now, const std::string& name, const SlurmNode& node,
                           NodeUpdates& updates) {
  if (const pb::Allocation* instance = instance_of(name)) {
    const bool is_late = node.reason.starts_with("ResumeTimeout") && !instance->has_booted();
    pool_.release(now, instance->number(),
                  is_late ? "Slurm's ResumeTimeout passed" : "its node was powered down",
                  is_late ? Ending::broken : Ending::routine);
  }
  if (!node.address.empty() || !node.instance.empty()) updates.unbind(name);
  if (node.is("POWERING_DOWN") || node.has_jobs()) return;

  const bool is_set_aside = node.is("DOWN") || node.is("DRAIN");
  if (const auto hold = pool_.hold(now.instant)) {
    // So that Slurm takes its jobs elsewhere.
    if (!is_set_aside) fail_node(name, *hold, updates);
  } else if (is_set_aside) {
    if (may_return_to_service(node)) updates.set_state(name, "resume");
  } else if (is_static(name) && !node.is("POWER_UP")) {
    updates.set_state(name, "power_up");
  }
}

bool NodeGroup::retire_if_unfit(Now now, const std::string& name, const SlurmNode& node,
                                NodeUpdates& updates) {
  const bool is_broken = node.is("DOWN") || node.is("INVALID_REG");
  if (!is_broken && (!node.is("DRAIN") || node.has_jobs())) return false;
  if (const pb::Allocation* instance = instance_of(name)) {
    pool_.release(now, instance->number(),
                  fmt::format("its node was {}: {}", is_broken ? "down" : "drained", node.reason),
                  is_broken ? Ending::broken : Ending::routine);
  }
  if (node.is("POWER_DOWN")) return true;
  // A node with a bad registration would never be used again, although its instance is replaced.
  updates.set_state(name, "power_down_force",
                    node.is("INVALID_REG") ? "its instance did not match slurm.conf" : "");
  return true;
}

// A node that is on, and has no instance in our records.
void NodeGroup::review_bare(Now now, const std::string& name, const SlurmNode& node,
                            NodeUpdates& updates) {
  // The id on a node that powers up may be left from its last life.
  if (node.instance.empty() || node.is("POWERING_UP")) return;
  const pb::Allocation* named = pool_.find(node.instance);
  if (named == nullptr) named = pool_.claim(now, node.instance);
  if (named != nullptr && spares_.contains(named->number())) return assign(now, *named, name);
  for (const auto& [number, instance] : record_.past) {
    if (named == nullptr && instance.id() == node.instance) named = &instance;
  }
  if (named != nullptr && named->is_unwanted()) {
    updates.set_state(name, "down", fmt::format("{}: {}", named->id(), named->remark()));
  }
}

void NodeGroup::review_served(Now now, const std::string& name, const SlurmNode& node,
                              NodeUpdates& updates) {
  const pb::Allocation instance = *instance_of(name);
  const std::string& address = instance.instance().address();
  if (address.empty()) return;
  if (node.instance != instance.id() || node.address != address) {
    if (++bind_attempts_[instance.number()] <= kMostBindAttempts) {
      return updates.bind(name, address, instance.id());
    }
    if (instance.has_booted()) return;
    const std::string why = "Slurm would not take its address and id";
    complain(now, fmt::format("{} is given up, because {}", instance.id(), why));
    pool_.release(now, instance.number(), why, Ending::broken);
    return updates.set_state(name, "down", why);
  }
  bind_attempts_.erase(instance.number());
  if (node.is_up()) pool_.on_booted(now, instance.number());
  if (!instance.instance().event().empty() && !node.is("DRAIN")) {
    updates.set_state(name, "drain", instance.instance().event());
  }
}

void NodeGroup::give_spare(Now now, const std::string& node, NodeUpdates& updates) {
  assign(now, record_.open.at(spares_.begin()->first), node);
  review_served(now, node, nodes_.at(node), updates);
}

void NodeGroup::assign(Now now, pb::Allocation instance, const std::string& node) {
  instance.mutable_instance()->set_node(node);
  store(now, std::move(instance));
}

void NodeGroup::release_spares(Now now, std::size_t kept) {
  for (const auto& [number, since] : std::map{spares_}) {
    if (spares_.size() <= kept || now.instant < since + tuning_.health_interval()) continue;
    pool_.release(now, number, "no node needed it", Ending::routine);
  }
}

void NodeGroup::on_suspended(Now now, const std::string& node, WallTime when) {
  const pb::Allocation* instance = instance_of(node);
  // One that has not come up is left to the review, which sees whether it is to blame.
  if (instance != nullptr && instance->has_booted() &&
      from_unix_ns(instance->started_at()) < when) {
    pool_.release(now, instance->number(), "its node was powered down", Ending::routine);
  }
}

void NodeGroup::fail_node(const std::string& node, const Pool::Hold& hold,
                          NodeUpdates& updates) const {
  updates.set_state(node, "down", explain(hold), hold.code);
}

std::string NodeGroup::explain(const Pool::Hold& hold) const {
  if (hold.cause == Pool::Hold::Cause::capacity) return "EC2 has no capacity or quota";
  if (hold.cause == Pool::Hold::Cause::refusal) return "the last launch failed";
  return counted(record_.queue.boot_failures(), "instance") + " in a row never came up";
}

void NodeGroup::store(Now now, pb::Allocation instance) {
  const pb::Allocation* before = find_in(record_.open, instance.number());
  const std::string& node = instance.instance().node();
  if (before != nullptr && instance.is_unwanted() && !before->is_unwanted()) {
    note(instance.state() == pb::Allocation::FAILED ? Level::warn : Level::info,
         fmt::format("is done with {}{}: {}", instance.id(), node.empty() ? "" : " of " + node,
                     instance.remark()));
  } else if (before != nullptr && before->instance().node() != node) {
    note(Level::info, fmt::format("gives {} to {}", instance.id(), node));
  }
  index(now.instant, instance);
  owner_.store(now, std::move(instance));
}

void NodeGroup::index(Instant now, const pb::Allocation& instance) {
  const std::string& node = instance.instance().node();
  if (!instance.is_unwanted() && node.empty()) {
    spares_.try_emplace(instance.number(), now);
    return;
  }
  spares_.erase(instance.number());
  if (!instance.is_unwanted()) {
    served_[node] = instance.number();
    return;
  }
  bind_attempts_.erase(instance.number());
  const std::uint32_t* number = find_in(served_, node);
  if (number != nullptr && *number == instance.number()) served_.erase(node);
}

const pb::Allocation* NodeGroup::instance_of(const std::string& node) const {
  const std::uint32_t* number = find_in(served_, node);
  return number != nullptr ? &record_.open.at(*number) : nullptr;
}

// Without news from Slurm, an instance that may have come up is taken to be in use.
Pool::Presence NodeGroup::presence_on(const pb::Allocation& instance) const {
  if (!instance.has_booted()) {
    const bool may_be_bound =
        !instance.instance().node().empty() && !instance.instance().address().empty();
    return may_be_bound && !owner_.hears_slurm() ? Pool::Presence::silent : Pool::Presence::none;
  }
  const SlurmNode* node = find_in(nodes_, instance.instance().node());
  const bool answers = node == nullptr || node->is_up() || node->is_rebooting();
  return answers ? Pool::Presence::in_contact : Pool::Presence::silent;
}

void NodeGroup::note(Level level, std::string text) {
  owner_.note(level, fmt::format("Group {} {}", record_.spec().name(), text));
}

void NodeGroup::complain(Now now, std::string error) {
  if (error != last_error_) {
    owner_.note(Level::warn, fmt::format("Group {}: {}", record_.spec().name(), error));
  }
  last_error_ = std::move(error);
  last_error_at_ = now.wall;
}

void NodeGroup::describe(Now now, pb::FleetReply& reply) const {
  pb::QueueInfo& info = *reply.add_queues();
  *info.mutable_queue() = record_.queue;
  info.mutable_queue()->mutable_spec()->mutable_recipe()->clear_user_data();
  info.set_is_protected(pool_.is_protected());
  info.set_instances(static_cast<std::uint32_t>(record_.open.size()));
  info.set_instance_hours(instance_hours(record_, now.wall));
  info.set_last_error(last_error_);
  info.set_last_error_at(to_unix_ns(last_error_at_));
  const auto hold = pool_.hold(now.instant);
  info.set_is_in_trouble(hold.has_value());
  info.set_status(hold ? "is not launching, because " + explain(*hold) : "is ready to launch");
  if (hold) info.set_next_try_at(to_unix_ns(now.wall + (hold->until - now.instant)));
  if (!hold && record_.queue.has_order()) {
    info.set_status("is launching " + counted(record_.queue.order().count(), "instance"));
  }
  const auto is_unknown = [&](const std::string& node) { return !nodes_.contains(node); };
  if (const auto node = std::ranges::find_if(settings_.nodes, is_unknown);
      node != settings_.nodes.end()) {
    *info.mutable_status() += fmt::format(
        "; Slurm does not show {}, so check its name and that PrivateData has `cloud`", *node);
  }
  for (const auto& [number, instance] : record_.open) *reply.add_allocations() = instance;
}

}  // namespace towline::core
