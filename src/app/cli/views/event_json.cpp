#include "app/cli/views/event_json.hpp"

#include <array>

#include "app/cli/views/job_json.hpp"
#include "app/cli/views/worker_json.hpp"
#include "app/cli/views/worker_wording.hpp"
#include "base/containers.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/resources.hpp"

namespace towline::app::events {
namespace {

using json::or_null;

Json span(std::int64_t ns) { return json::secs_and_nanos(Duration{ns}); }

// An enum can have a value from a later release.
template <std::size_t Size>
const char* name_in(const std::array<const char*, Size>& names, int value) {
  return value >= 0 && std::cmp_less(value, Size) ? names.at(value) : "Unknown";
}

Json kind_of(const pb::Resource& resource) {
  Json groups = Json::array();
  for (const pb::Resource::Group& group : resource.groups()) groups.push_back(group.labels());
  switch (resource.kind()) {
    case pb::Resource::SUM:
      return {{"Sum", {{"size", resource.size()}}}};
    case pb::Resource::RANGE:
      return {{"Range", {{"start", resource.first()}, {"end", resource.last()}}}};
    case pb::Resource::LIST:
      return {{"List", {{"values", groups[0]}}}};
    default:
      return {{"Groups", {{"groups", groups}}}};
  }
}

Json configuration_of(const pb::WorkerConfig& config) {
  const pb::Hardware hardware = core::hardware_of(config);
  Json gpu_families = Json::array();
  for (const pb::Resource& resource : hardware.resources()) {
    if (resource.name() == "gpus/nvidia") gpu_families.push_back("Nvidia");
    if (resource.name() == "gpus/amd") gpu_families.push_back("Amd");
  }
  Json extra{{"ProcessPid", std::to_string(config.pid())}};
  if (config.manager() != pb::WorkerConfig::NO_MANAGER) {
    const char* batch_system = config.manager() == pb::WorkerConfig::PBS ? "Pbs" : "Slurm";
    const Json manager{
        {"manager", config.manager() == pb::WorkerConfig::EC2 ? "Ec2" : batch_system},
        {"allocation_id", config.manager_job()}};
    extra["JobManager"] = manager.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  const Json overviews{
      {"send_interval", or_null(config.overview_interval() != 0, span(config.overview_interval()))},
      {"gpu_families", gpu_families}};
  return {{"hostname", config.hostname()},
          {"group", config.group()},
          {"listen_address", listen_address(config)},
          {"work_dir", config.work_dir()},
          {"min_utilization", config.min_utilization()},
          {"on_server_lost",
           name_in(std::array{"Wait", "Stop", "FinishRunning"}, config.on_server_lost())},
          {"heartbeat_interval", span(config.heartbeat())},
          {"idle_timeout", or_null(config.has_idle_timeout(), span(config.idle_timeout()))},
          {"time_limit", or_null(config.has_time_limit(), span(config.time_limit()))},
          {"retract_check_interval", span(config.retract_check_interval())},
          {"overview_configuration", overviews},
          {"extra", extra},
          {"resources", descriptor(hardware)}};
}

Json gpus_of(const pb::Overview::Gpus& gpus) {
  Json list = Json::array();
  for (const pb::Overview::Gpu& gpu : gpus.gpus()) {
    list.push_back({{"id", gpu.id()},
                    {"processor_usage", gpu.processor_percent()},
                    {"mem_usage", gpu.memory_percent()}});
  }
  return {{"gpus", list}};
}

Json array_of(const pb::JobSpec& spec) {
  Json ranges = Json::array();
  for (const pb::IdRange& range : spec.ids()) {
    ranges.push_back({{"start", range.first()},
                      {"count", std::uint64_t{range.last() - range.first()} + 1},
                      {"step", range.step()}});
  }
  const pb::TaskSpec& task = spec.task();
  Json variants = Json::array();
  for (const pb::Variant& variant : core::variants_of(task)) {
    Json needs = Json::array();
    for (const pb::Need& need : variant.needs()) {
      needs.push_back({{"resource", need.resource()}, {"policy", json::request(need)}});
    }
    variants.push_back({{"n_nodes", variant.nodes()},
                        {"resources", needs},
                        {"min_time", span(variant.min_time())},
                        {"weight", variant.weight()}});
  }
  Json crash_limit{{"MaxCrashes", task.crash_limit()}};
  if (task.crash_limit() == 0) crash_limit = "Unlimited";
  if (task.never_restart()) crash_limit = "NeverRestart";
  return {{"ids", {{"ranges", ranges}}},
          {"resources", {{"variants", variants}}},
          {"time_limit", or_null(task.time_limit() != 0, span(task.time_limit()))},
          {"priority", task.priority()},
          {"crash_limit", crash_limit}};
}

}  // namespace

Json descriptor(const pb::Hardware& hardware) {
  Json resources = Json::array();
  for (const pb::Resource& resource : hardware.resources()) {
    resources.push_back({{"name", resource.name()}, {"kind", kind_of(resource)}});
  }
  return {{"resources", resources}, {"coupling", json::hardware(hardware)["coupling"]}};
}

Json worker_connected(const pb::Fact::Joined& fact) {
  return {{"type", "worker-connected"},
          {"id", fact.worker()},
          {"configuration", configuration_of(fact.config())}};
}

Json worker_lost(const pb::Fact::Left& fact) {
  constexpr std::array kReasons{"ConnectionLost", "HeartbeatLost", "Stopped", "IdleTimeout",
                                "TimeLimitReached"};
  return {
      {"type", "worker-lost"}, {"id", fact.worker()}, {"reason", name_in(kReasons, fact.reason())}};
}

Json worker_overview(const pb::Fact::Observed& fact) {
  const pb::Overview& seen = fact.overview();
  const Json state{
      {"timestamp", Duration{seen.taken_at()} / 1s},
      {"cpu_usage", {{"cpu_per_core_percent_usage", seen.cpu_percent()}}},
      {"memory_usage", {{"total", seen.memory_bytes()}, {"free", seen.free_memory_bytes()}}},
      {"network_usage",
       {{"rx_bytes", seen.rx_bytes()},
        {"tx_bytes", seen.tx_bytes()},
        {"rx_packets", seen.rx_packets()},
        {"tx_packets", seen.tx_packets()},
        {"rx_errors", seen.rx_errors()},
        {"tx_errors", seen.tx_errors()}}},
      {"nvidia_gpus", or_null(seen.has_nvidia(), gpus_of(seen.nvidia()))},
      {"amd_gpus", or_null(seen.has_amd(), gpus_of(seen.amd()))}};
  return {{"type", "worker-overview"}, {"id", fact.worker()}, {"hw-state", {{"state", state}}}};
}

Json job_submitted(const pb::Fact::Submitted& fact, const core::State& state) {
  const pb::JobSpec& spec = fact.spec();
  const core::Job* open = find_in(state.jobs(), JobId{fact.job()});
  core::StateCounts uncounted{};
  const core::Job job{JobId{fact.job()}, spec, {}, uncounted};
  const core::Job& owner = open != nullptr ? *open : job;
  Json described{{"name", owner.name},
                 {"max_fails", or_null(owner.max_fails.has_value(), owner.max_fails.value_or(0))}};
  if (spec.opens()) {
    described.update({{"type", "job-open"}, {"job_id", fact.job()}});
    return described;
  }
  const core::Submit* draft = find_in(state.drafts(), Token{spec.token()});
  const Json graph{{"n_tasks", draft != nullptr ? draft->ids().size() : 0}};
  const std::string stream =
      core::with_job_placeholders(spec.task(), job.id, state.server_uid()).stream_dir();
  return {{"type", "job-created"},
          {"job", fact.job()},
          {"closed_job", open == nullptr},
          {"job_desc", described},
          {"submit_desc",
           {{"submit_dir", spec.task().submit_dir()},
            {"stream_path", json::unless_empty(stream)},
            {"task_desc", spec.is_graph() ? graph : array_of(spec)}}}};
}

}  // namespace towline::app::events
