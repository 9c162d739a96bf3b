// How the node manager keeps its records, and takes turns with scontrol.
#include "core/slurm/node_manager.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"

namespace towline::core {

Result<> check_continuity(const Queues& records, const SlurmCloudSettings& settings) {
  for (const auto& [id, record] : records.all()) {
    if (record.open.empty() && !record.queue.has_order()) continue;
    const pb::Recipe& before = record.spec().recipe();
    const NodeGroupSettings* group = find_in(settings.groups, record.spec().name());
    if (group == nullptr || group->recipe.region() != before.region() ||
        group->recipe.owner() != before.owner()) {
      return fail(
          "the group {} still has instances in {}; keep its name, its region and the cluster's "
          "name until its nodes are powered down",
          record.spec().name(), before.region());
    }
    const std::set<std::string_view> nodes(group->nodes.begin(), group->nodes.end());
    for (const auto& [number, instance] : record.open) {
      const std::string& node = instance.instance().node();
      if (instance.is_unwanted() || node.empty() || nodes.contains(node)) continue;
      return fail("{} still has the instance {}; keep it in the group {} until it is powered down",
                  node, instance.id(), record.spec().name());
    }
  }
  return {};
}

NodeManager::NodeManager(Now now, Queues records, SlurmCloudSettings settings, std::uint64_t seed)
    : records_(std::move(records)), settings_(std::move(settings)), read_at_(now.instant) {
  Random random{seed};
  for (const auto& [name, group] : settings_.groups) open_group(now, name, random.next());
}

void NodeManager::open_group(Now now, const std::string& name, std::uint64_t seed) {
  const NodeGroupSettings& settings = settings_.groups.at(name);
  pb::Queue queue;
  queue.set_id(raw(successor(records_.last_id())));
  for (const auto& [id, record] : records_.all()) {
    if (record.spec().name() == name) queue = record.queue;
  }
  const QueueId id{queue.id()};
  queue.mutable_spec()->set_name(name);
  queue.mutable_spec()->set_manager(pb::WorkerConfig::EC2);
  *queue.mutable_spec()->mutable_recipe() = settings.recipe;
  store(now, std::move(queue));
  groups_.try_emplace(id, now.instant, records_.all().at(id), settings, nodes_,
                      static_cast<NodeGroup::Owner&>(*this),
                      Pool::Options{.tuning = tuning_, .seed = seed, .needs_addresses = true});
}

void NodeManager::on_request(Now now, const NodeRequest& request) {
  using enum NodeRequest::Verb;
  read_by(now.instant);
  if (request.verb == suspend) {
    has_fresh_nodes_ = false;
    is_read_overtaken_ = true;
  }
  for (auto& [id, group] : groups_) {
    if (request.verb == retry) group.pool().forgive(now);
    for (const std::string& node : request.nodes) {
      if (request.verb == suspend) group.on_suspended(now, node, request.made_at);
    }
  }
  if (request.verb != resume) return;
  for (const std::string& node : request.nodes) jobs_[node] = 0;
  // Jobs that share a node stand or fall with the first of them.
  for (const std::vector<std::string>& job : request.jobs) {
    ++last_job_;
    for (const std::string& node : job) {
      std::uint64_t* known = find_in(jobs_, node);
      if (known != nullptr && *known == 0 && job.size() > 1) *known = last_job_;
    }
  }
}

std::optional<Scontrol> NodeManager::next_scontrol(Instant now) {
  if (awaiting_ != Awaiting::nothing) return std::nullopt;
  if (!updates_.empty()) {
    awaiting_ = Awaiting::update;
    return take_front(updates_);
  }
  if (now < read_at_) return std::nullopt;
  // Slurm can be upgraded under us.
  if (!binding_ || now >= version_expires_at_) {
    awaiting_ = Awaiting::version;
    return Scontrol{{"--version"}};
  }
  awaiting_ = Awaiting::nodes;
  is_read_overtaken_ = false;
  read_at_ = now + tuning_.health_interval();
  return Scontrol{{"--all", "show", "nodes"}};
}

void NodeManager::on_scontrol(Now now, const Result<std::string>& output) {
  const Awaiting awaited = std::exchange(awaiting_, Awaiting::nothing);
  std::string trouble = output ? "" : output.error().message;
  if (awaited == Awaiting::version && output) {
    const Result<Binding> binding = binding_of(*output);
    version_expires_at_ = now.instant + tuning_.probe_interval();
    binding_ = binding ? std::optional{*binding} : std::nullopt;
    if (!binding) trouble = binding.error().message;
  }
  if (awaited == Awaiting::nodes) has_fresh_nodes_ = output && !is_read_overtaken_;
  if (awaited == Awaiting::nodes || !trouble.empty()) hears_slurm_ = trouble.empty();
  if (awaited == Awaiting::nodes && output) {
    nodes_ = parse_nodes(*output, binding_.value());
    is_review_due_ = true;
  }
  // Also while Slurm is away, or its outage would end every node and their jobs.
  if (awaited != Awaiting::update && (awaited == Awaiting::nodes || !trouble.empty())) {
    is_heartbeat_due_ = !commits_.trouble();
  }
  // Not at once, so that instances which trickle in are bound in few updates.
  if (awaited == Awaiting::update) read_by(now.instant + (2 * tuning_.tick));
  if (trouble.empty()) return;
  if (awaited != Awaiting::update) read_at_ = now.instant + tuning_.eager_list_gap();
  if (std::exchange(slurm_trouble_, trouble) != trouble) note(Level::warn, printable(trouble));
}

void NodeManager::on_cloud_answer(Now now, const CloudCall& call, const CloudAnswer& answer) {
  groups_.at(QueueId{call.queue.id()}).pool().on_answer(now, call, answer);
  is_review_due_ = true;
}

void NodeManager::on_written(Now now, const Result<>& written) {
  if (written) {
    commits_.on_written();
    return;
  }
  if (commits_.trouble() != written.error().message) {
    note(Level::error, "No instance is launched, because " + written.error().message);
  }
  commits_.on_write_failed(now.instant, written.error().message);
}

NodeManagerEffects NodeManager::settle(Now now) {
  commits_.notice_stall(now.instant);
  if (has_fresh_nodes_ && awaiting_ == Awaiting::nothing && std::exchange(is_review_due_, false)) {
    review(now);
  }
  for (auto& [id, group] : groups_) group.pool().settle(now);

  NodeManagerEffects effects{.scontrol = next_scontrol(now.instant),
                             .write = commits_.start_write(now.instant)};
  for (Outgoing& outgoing : commits_.take_released()) {
    effects.calls.push_back(std::get<CloudCall>(std::move(outgoing.message)));
  }
  effects.notes = std::exchange(notes_, {});
  effects.is_heartbeat_due = std::exchange(is_heartbeat_due_, false);
  return effects;
}

Deadline NodeManager::next_deadline() const {
  Deadline next =
      earliest({commits_.next_deadline(), awaiting_ == Awaiting::nothing ? read_at_ : Deadline{}});
  for (const auto& [id, group] : groups_) next = earliest({next, group.pool().next_deadline()});
  return next;
}

pb::FleetReply NodeManager::describe(Now now) const {
  pb::FleetReply reply;
  for (const auto& [id, group] : groups_) group.describe(now, reply);
  for (pb::QueueInfo& info : *reply.mutable_queues()) {
    if (hears_slurm_ || slurm_trouble_.empty()) break;
    info.set_status("is waiting for Slurm: " + printable(slurm_trouble_));
    info.set_is_in_trouble(true);
  }
  return reply;
}

void NodeManager::store(Now now, pb::Queue queue) {
  pb::Fact fact;
  fact.set_time(to_unix_ns(now.wall));
  *fact.mutable_queue() = queue;
  commits_.record(fact);
  records_.apply(std::move(queue));
}

void NodeManager::store(Now now, pb::Allocation instance) {
  pb::Fact fact;
  fact.set_time(to_unix_ns(now.wall));
  *fact.mutable_allocation() = instance;
  commits_.record(fact);
  records_.apply(std::move(instance));
}

void NodeManager::call(CloudCall call) { commits_.send_when_durable(to_provider(std::move(call))); }

}  // namespace towline::core
