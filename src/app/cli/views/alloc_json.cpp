#include "app/cli/views/alloc_json.hpp"

#include "app/cli/views/event_json.hpp"
#include "app/cli/views/job_json.hpp"
#include "app/cli/views/worker_json.hpp"
#include "base/containers.hpp"
#include "core/cloud/recipe.hpp"
#include "core/fleet/spec.hpp"
#include "host/batch/script.hpp"

namespace towline::app {
namespace {

Json settings_of(const pb::QueueSpec& spec) {
  const pb::QueueLimits& limits = spec.limits();
  return {{"name", json::unless_empty(spec.name())},
          {"backlog", limits.backlog()},
          {"max_workers_per_alloc", limits.max_workers_per_alloc()},
          {"max_worker_count", json::unless_zero(limits.max_worker_count())},
          {"additional_args", spec.manager_args()},
          {"worker_args", host::worker_args(spec)}};
}

Json params_of(const pb::QueueSpec& spec) {
  Json params = settings_of(spec);
  params.update(
      {{"manager", spec.manager() == pb::WorkerConfig::PBS ? "Pbs" : core::name_of(spec.manager())},
       {"min_utilization", spec.min_utilization()},
       {"timelimit", json::secs_and_nanos(Duration{spec.limits().walltime()})},
       {"idle_timeout", json::secs_and_nanos(Duration{spec.limits().idle_timeout()})},
       {"worker_start_cmd", json::unless_empty(spec.start_command())},
       {"worker_stop_cmd", json::unless_empty(spec.stop_command())},
       {"worker_wrap_cmd", json::unless_empty(spec.wrap_command())},
       {"cli_resource_descriptor",
        json::or_null(!spec.declared().resources().empty(), events::descriptor(spec.declared()))}});
  return params;
}

Json recipe_of(const pb::Recipe& recipe) {
  return {{"region", recipe.region()},
          {"image", json::unless_empty(recipe.image())},
          {"launch_template", json::unless_empty(recipe.launch_template())},
          {"instance_types", recipe.instance_types()},
          {"subnets", recipe.subnets()},
          {"spot", recipe.is_spot()},
          {"owner_tag", recipe.owner()}};
}

Json instance_of(const pb::Allocation& allocation) {
  const pb::Instance& instance = allocation.instance();
  return {{"state", core::phase_of(allocation)},
          {"type", json::unless_empty(instance.market().instance_type())},
          {"subnet", json::unless_empty(instance.market().subnet())},
          {"address", json::unless_empty(instance.address())},
          {"draining_because", json::unless_empty(instance.event())}};
}

Json standing_of(const pb::QueueInfo& info) {
  return {{"is_protected", info.is_protected()},
          {"status", info.status()},
          {"last_error", json::unless_empty(info.last_error())},
          {"last_error_at", json::time(info.last_error_at())},
          {"next_try_at", json::time(info.next_try_at())}};
}

}  // namespace

Json json::queue(const pb::QueueInfo& info) {
  const pb::Queue& queue = info.queue();
  Json document = settings_of(queue.spec());
  document.update({{"id", queue.id()},
                   {"state", queue.is_paused() ? "Paused" : "Active"},
                   {"manager", core::name_of(queue.spec().manager())},
                   {"timelimit", seconds(queue.spec().limits().walltime())},
                   {"known_worker_resources", or_null(queue.has_seen(), hardware(queue.seen()))},
                   {"idle_timeout", to_seconds(Duration{queue.spec().limits().idle_timeout()})}});
  document.update(standing_of(info));
  if (queue.spec().has_recipe()) {
    document.update({{"ec2", recipe_of(queue.spec().recipe())},
                     {"instances", info.instances()},
                     {"instance_hours", info.instance_hours()}});
  }
  return document;
}

Json json::allocation(const pb::Allocation& allocation) {
  Json document{{"id", allocation.id()},
                {"status", snake_case(pb::Allocation::State_Name(allocation.state()))},
                {"target_worker_count", allocation.nodes()},
                {"workdir", allocation.directory()},
                {"queued_at", time(allocation.queued_at())},
                {"started_at", time(allocation.started_at())},
                {"ended_at", time(allocation.ended_at())},
                {"remark", json::unless_empty(allocation.remark())}};
  if (allocation.has_instance()) document["instance"] = instance_of(allocation);
  return document;
}

Json json::node_groups(const pb::FleetReply& status) {
  Json groups = Json::array();
  for (const pb::QueueInfo& info : status.queues()) {
    Json instances = Json::array();
    for (const pb::Allocation& each : status.allocations()) {
      if (each.queue() != info.queue().id()) continue;
      Json instance{{"id", each.id()},
                    {"node", json::unless_empty(each.instance().node())},
                    {"status", snake_case(pb::Allocation::State_Name(each.state()))},
                    {"remark", json::unless_empty(each.remark())}};
      instance.update(instance_of(each));
      instances.push_back(std::move(instance));
    }
    Json group{{"name", info.queue().spec().name()}};
    group.update(standing_of(info));
    group.update({{"ec2", recipe_of(info.queue().spec().recipe())},
                  {"instance_hours", info.instance_hours()},
                  {"instances", std::move(instances)}});
    groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<Json> events::queue_changed(const pb::Queue& queue, const core::Queues& before) {
  const core::QueueRecord* old = find_in(before.all(), QueueId{queue.id()});
  std::vector<Json> told;
  if (queue.is_trial()) return told;
  if (old == nullptr) {
    told.push_back({{"type", "autoalloc-queue-created"},
                    {"queue-id", queue.id()},
                    {"params", params_of(queue.spec())}});
  }
  if (queue.is_removed() && (old == nullptr || old->is_listed())) {
    told.push_back({{"type", "autoalloc-queue-removed"}, {"queue-id", queue.id()}});
  }
  return told;
}

std::vector<Json> events::allocation_changed(const pb::Allocation& allocation,
                                             const core::Queues& before) {
  const QueueId queue{allocation.queue()};
  const pb::Allocation* found = before.find(queue, allocation.number());
  const pb::Allocation& old = found != nullptr ? *found : pb::Allocation::default_instance();
  std::vector<Json> told;
  if (queue >= core::kFirstTrial || allocation.id().empty()) return told;
  const auto tell = [&](std::string_view what) -> Json& {
    return told.emplace_back(Json{{"type", fmt::format("autoalloc-allocation-{}", what)},
                                  {"queue-id", raw(queue)},
                                  {"allocation-id", allocation.id()}});
  };
  if (old.id().empty()) tell("queued")["worker-count"] = allocation.nodes();
  if (old.started_at() == 0 && allocation.started_at() != 0) tell("started");
  if (!core::has_ended(old) && core::has_ended(allocation)) tell("finished");
  return told;
}

}  // namespace towline::app
