#include "app/cli/views/job_json.hpp"

#include <array>

#include "app/cli/views/diagnosis_json.hpp"
#include "app/cli/views/lease_json.hpp"
#include "core/client/explanation.hpp"
#include "core/client/preview.hpp"
#include "core/model/resources.hpp"
#include "core/model/summaries.hpp"

namespace towline::app::json {
namespace {

Json to_json(const pb::Sink& sink) {
  if (sink.kind() == pb::Sink::FILE) return sink.path();
  return or_null(sink.kind() != pb::Sink::DISCARD, "<pipe>");
}

Json to_json(const pb::Variant& variant) {
  Json needs = Json::array();
  for (const pb::Need& need : variant.needs()) {
    needs.push_back({{"resource", need.resource()}, {"request", request(need)}});
  }
  return {{"n_nodes", variant.nodes()},
          {"min_time", to_seconds(Duration{variant.min_time()})},
          {"weight", variant.weight()},
          {"resources", needs}};
}

Json to_json(const core::Explanation::Time& time) {
  const Json left = or_null(time.left.has_value(), secs_and_nanos(time.left.value_or(0s)));
  return {{"Time", {{"min_time", secs_and_nanos(time.requested)}, {"remaining_time", left}}}};
}

Json to_json(const core::Explanation::Nodes& nodes) {
  return {{"WorkerGroup", {{"n_nodes", nodes.requested}, {"group_size", nodes.group_size}}}};
}

Json to_json(const core::Explanation::Resource& resource) {
  return {{"Resources",
           {{"resource", resource.need.resource()},
            {"request_amount", resource.least()},
            {"worker_amount", resource.total}}}};
}

Json crash_limit(const pb::TaskSpec& task) {
  if (task.never_restart()) return "never-restart";
  return task.crash_limit() == 0 ? Json("unlimited") : Json(task.crash_limit());
}

}  // namespace

Json request(const pb::Need& need) {
  constexpr std::array kPolicies{"Compact", "ForceCompact", "Tight", "ForceTight", "Scatter"};
  const auto policy = static_cast<std::size_t>(need.policy());
  return policy < kPolicies.size() ? Json{{kPolicies.at(policy), need.amount()}} : Json("All");
}

Json secs_and_nanos(Duration span) { return {{"secs", span / 1s}, {"nanos", (span % 1s).count()}}; }

Json job(const pb::JobInfo& info) {
  Json stats;
  for (const pb::TaskState state :
       {pb::WAITING, pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED, pb::ABORTED}) {
    stats[snake_case(name_of(state))] = core::count_of(info.counts(), state);
  }
  return {{"id", info.id()},
          {"name", info.name()},
          {"task_count", core::total(info.counts())},
          {"is_open", info.is_open()},
          {"cancel_reason", unless_empty(info.cancel_reason())},
          {"task_stats", stats}};
}

Json job_summary(const View::JobsByState& jobs) {
  Json counts;
  for (const auto& [state, count] : jobs) {
    const std::string_view name = name_of(state);
    if (state != pb::OPENED || count > 0) counts[name.front() + snake_case(name.substr(1))] = count;
  }
  return counts;
}

Json description(const pb::TaskSpec& task) {
  Json env = Json::object();
  for (const pb::Variable& variable : task.env()) env[variable.name()] = variable.value();
  Json variants = Json::array();
  for (const pb::Variant& variant : core::variants_of(task)) variants.push_back(to_json(variant));
  return {{"program",
           {{"args", shown_args(task)},
            {"env", env},
            {"cwd", task.cwd()},
            {"stdout", to_json(task.out())},
            {"stderr", to_json(task.err())}}},
          {"resources", variants},
          {"pin_mode", or_null(task.pin() != pb::TaskSpec::UNPINNED,
                               task.pin() == pb::TaskSpec::OMP ? "openmp" : "taskset")},
          {"priority", task.priority()},
          {"time_limit", seconds(task.time_limit())},
          {"task_dir", task.task_dir()},
          {"crash_limit", crash_limit(task)},
          {"terms", or_null(task.has_terms(), terms(task))},
          {"policy", or_null(task.has_policy(), policy(task.policy()))},
          {"inputs", std::vector<std::string>{task.inputs().begin(), task.inputs().end()}},
          {"outputs", std::vector<std::string>{task.outputs().begin(), task.outputs().end()}}};
}

Json task(const JobReport& job, const pb::TaskInfo& info, const pb::TaskSpec& spec) {
  Json fields{{"id", info.id()}, {"state", snake_case(name_of(info.state()))}};
  if (!info.waits_for().empty()) fields["waits_for"] = info.waits_for();
  if (info.state() == pb::FAILED) fields["error"] = core::explain(info.failure());
  if (info.state() == pb::FAILED || info.state() == pb::FINISHED) {
    fields["finished_at"] = time(info.ended_at());
  }
  if (info.instance() > 0) fields["instance"] = info.instance();
  add_accounts(fields, info);
  const auto paths = job.paths_of(info, spec);
  if (!paths || info.state() == pb::ABORTED) return fields;
  fields["cwd"] = paths->cwd;
  fields["stdout"] = to_json(paths->out);
  fields["stderr"] = to_json(paths->err);
  if (info.state() == pb::CANCELED) return fields;
  fields["started_at"] = time(info.started_at());
  if (info.other_workers().empty()) {
    fields["worker"] = info.worker();
  } else {
    fields["workers"].push_back(info.worker());
    for (const std::uint32_t other : info.other_workers()) fields["workers"].push_back(other);
  }
  return fields;
}

Json preview(const core::Preview& preview) {
  const pb::JobSpec& job = preview.job;
  Json tasks = Json::array();
  for (const core::Preview::Task& each : preview.first_tasks) {
    tasks.emplace_back(description(each.spec))["id"] = each.id;
  }
  return {{"name", job.name()},
          {"task_count", preview.tasks},
          {"after", job.after()},
          {"after_any", job.after_any()},
          {"max_running", unless_zero(job.max_running())},
          {"max_fails", or_null(job.has_max_fails(), job.max_fails())},
          {"first_tasks", tasks}};
}

Json explanation(const core::Explanation& explained) {
  Json workers = Json::array();
  for (const core::Explanation::Worker& worker : explained.workers) {
    Json variants = Json::array();
    for (const auto& checks : worker.variants) {
      Json& items = variants.emplace_back(Json::array());
      for (const core::Explanation::Check& check : checks) {
        items.push_back(std::visit([](const auto& each) { return to_json(each); }, check));
      }
    }
    workers.push_back({{"worker_id", raw(worker.id)}, {"variants", variants}});
  }
  return {{"task_id", {{"job_id", raw(explained.job)}, {"job_task_id", explained.task.id()}}},
          {"explanation",
           {{"n_task_deps", explained.task.deps_size()},
            {"n_waiting_deps", explained.task.unfinished_deps()},
            {"workers", workers}}}};
}

}  // namespace towline::app::json
