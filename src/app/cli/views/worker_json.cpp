#include "app/cli/views/worker_json.hpp"

#include "app/cli/views/worker_wording.hpp"
#include "core/fleet/spec.hpp"
#include "core/model/resources.hpp"

namespace towline::app::json {
namespace {

Json resource(const pb::Resource& resource) {
  Json groups = Json::array();
  for (const pb::Resource::Group& group : resource.groups()) {
    groups.push_back(std::vector<std::string>{group.labels().begin(), group.labels().end()});
  }
  const std::string& name = resource.name();
  switch (resource.kind()) {
    case pb::Resource::GROUPS:
      return {{"name", name}, {"kind", "groups"}, {"groups", groups}};
    case pb::Resource::RANGE:
      return {
          {"name", name}, {"kind", "range"}, {"start", resource.first()}, {"end", resource.last()}};
    case pb::Resource::SUM:
      return {{"name", name}, {"kind", "sum"}, {"size", resource.size()}};
    default:
      return {{"name", name}, {"kind", "list"}, {"values", groups.empty() ? groups : groups[0]}};
  }
}

Json load(const pb::WorkerInfo& worker) {
  if (worker.node() != pb::WorkerInfo::SINGLE) {
    return {{"MultiNodeTask", {{"main_node", worker.node() == pb::WorkerInfo::MAIN}}}};
  }
  return {{"SingleNodeTasks",
           {{"assigned_tasks", worker.assigned_tasks()},
            {"running_tasks", worker.running_tasks()},
            {"is_reserved", worker.is_reserved()}}}};
}

Json configuration(const pb::WorkerConfig& config) {
  return {
      {"hostname", config.hostname()},
      {"group", config.group()},
      {"work_dir", config.work_dir()},
      {"listen_address", listen_address(config)},
      {"resources", hardware(core::hardware_of(config))},
      {"heartbeat_interval", seconds(config.heartbeat())},
      {"reconnect_timeout", seconds(config.reconnect_timeout())},
      {"idle_timeout",
       or_null(config.has_idle_timeout(), to_seconds(Duration{config.idle_timeout()}))},
      {"time_limit", or_null(config.has_time_limit(), to_seconds(Duration{config.time_limit()}))},
      {"on_server_lost", name_of(config.on_server_lost())},
      {"min_utilization", config.min_utilization()}};
}

Json lanes(const pb::WorkerInfo& worker) {
  Json all = Json::array();
  for (const pb::WorkerInfo::Lane& lane : worker.lanes()) {
    all.push_back({{"local", lane.local()},
                   {"remote", lane.remote()},
                   {"state", lane.state()},
                   {"round_trip", or_null(lane.round_trip() > 0, seconds(lane.round_trip()))},
                   {"bytes_sent", lane.bytes_sent()},
                   {"bytes_received", lane.bytes_received()},
                   {"recoveries", lane.recoveries()}});
  }
  return all;
}

Json files(const pb::WorkerInfo& worker) {
  return {{"input_bytes", worker.files().input_bytes()},
          {"output_bytes", worker.files().output_bytes()},
          {"input_cache_bytes", worker.config().input_cache_bytes()}};
}

}  // namespace

Json worker(const pb::WorkerInfo& worker, bool with_load) {
  const pb::WorkerConfig& config = worker.config();
  const pb::Progress& last = worker.last_started();
  const Json last_id{{"job_id", last.attempt().job()}, {"job_task_id", last.attempt().task()}};
  const Json allocation{{"manager", core::name_of(config.manager())}, {"id", config.manager_job()}};
  const Json bench{{"until", time(worker.bench().until())}, {"reason", worker.bench().why()}};
  return {{"id", worker.id()},
          {"bench", or_null(is_benched(worker), bench)},
          {"state", snake_case(state_of(worker))},
          {"started", time(worker.joined_at())},
          {"ended", or_null(worker.has_departure(), {{"at", time(worker.left_at())}})},
          {"allocation", or_null(config.manager() != pb::WorkerConfig::NO_MANAGER, allocation)},
          {"last_task_started", or_null(worker.has_last_started(),
                                        {{"task_id", last_id}, {"time", time(last.started_at())}})},
          {"runtime_info", or_null(with_load && !worker.has_departure(), load(worker))},
          {"configuration", configuration(config)},
          {"lanes", lanes(worker)},
          {"files", or_null(config.no_shared_disk(), files(worker))}};
}

Json hardware(const pb::Hardware& hardware) {
  Json resources = Json::array();
  for (const pb::Resource& each : hardware.resources()) resources.push_back(resource(each));
  Json weights = Json::array();
  for (const pb::Coupling& coupling : hardware.couplings()) {
    weights.push_back({{"resource1_idx", coupling.resource1()},
                       {"group1_idx", coupling.group1()},
                       {"resource2_idx", coupling.resource2()},
                       {"group2_idx", coupling.group2()},
                       {"weight", coupling.weight()}});
  }
  return {{"resources", resources}, {"coupling", {{"weights", weights}}}};
}

Json stream_summary(const std::string& path, const core::StreamSummary& summary) {
  return {{"filename", path},
          {"summary",
           {{"n_files", summary.files},
            {"n_jobs", summary.jobs},
            {"n_tasks", summary.tasks},
            {"n_streams", summary.tasks + summary.superseded},
            {"n_opened", summary.open},
            {"n_superseded", summary.superseded},
            {"stdout_size", summary.bytes[0]},
            {"stderr_size", summary.bytes[1]},
            {"superseded_stdout_size", summary.superseded_bytes[0]},
            {"superseded_stderr_size", summary.superseded_bytes[1]}}}};
}

}  // namespace towline::app::json
