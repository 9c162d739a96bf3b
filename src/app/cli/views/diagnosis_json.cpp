#include "app/cli/views/diagnosis_json.hpp"

#include "app/cli/views/job_json.hpp"
#include "app/cli/views/policy_wording.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"
#include "core/client/job_stats.hpp"

namespace towline::app::json {
namespace {

Json distribution(const core::Sample& sample) {
  if (sample.values.empty()) return {};
  return {{"count", sample.values.size()},
          {"min", sample.quantile(0)},
          {"median", sample.quantile(0.5)},
          {"p90", sample.quantile(0.9)},
          {"max", sample.quantile(1)},
          {"mean", sample.sum() / static_cast<double>(sample.values.size())}};
}

void add_failure(Json& fields, const pb::Outcome& outcome) {
  fields["cause"] = name_of(outcome.kind());
  if (outcome.kind() == pb::Outcome::EXITED) fields["exit_code"] = outcome.code();
  if (outcome.kind() == pb::Outcome::SIGNALED) fields["signal"] = outcome.code();
}

void add_usage(Json& fields, const pb::Usage& usage) {
  if (usage.peak_kib() == 0) return;
  fields["cpu_time"] = usage.cpu_seconds();
  fields["peak_memory"] = std::uint64_t{usage.peak_kib()} * limits::kKiB;
}

}  // namespace

Json reasons(const pb::Reply::Reasons& answer) {
  Json list = Json::array();
  for (const pb::Reason& reason : answer.reasons()) {
    list.push_back({{"kind", reason.kind()}, {"text", reason.text()}, {"tasks", reason.tasks()}});
  }
  const Json task{{"id", answer.task().id()},
                  {"state", snake_case(name_of(answer.task().state()))}};
  return {
      {"job", job(answer.job())}, {"task", or_null(answer.has_task(), task)}, {"reasons", list}};
}

Json stats(const core::JobStats& stats) {
  Json failures = Json::array();
  for (const core::JobStats::Cause& cause : stats.failures) {
    failures.push_back(
        {{"cause", cause.text}, {"count", cause.tasks.size()}, {"tasks", cause.tasks.to_string()}});
  }
  Json earlier = Json::object();
  for (const auto& [sequel, count] : stats.earlier_attempts) {
    earlier[std::string{name_of(sequel)}] = count;
  }
  const auto efficiency = stats.cpu_efficiency();
  return {{"job", job(stats.job)},
          {"wall_time", distribution(stats.wall_seconds)},
          {"cpu_time", distribution(stats.cpu_seconds)},
          {"peak_memory", distribution(stats.peak_bytes)},
          {"share_of_memory", distribution(stats.share_of_memory)},
          {"share_of_time_limit", distribution(stats.share_of_time_limit)},
          {"cpu_efficiency", or_null(efficiency.has_value(), efficiency.value_or(0))},
          {"earlier_attempts", earlier},
          {"earlier_wall_time", stats.earlier_seconds},
          {"failures", failures}};
}

Json policy(const pb::Policy& policy) {
  const auto named = [](std::uint32_t signal) { return or_null(signal != 0, signal_name(signal)); };
  return {{"retries", policy.retries()},
          {"retry_delay", seconds(policy.retry_delay())},
          {"retry_on", policy.retry_on()},
          {"requeue_on", policy.requeue_on()},
          {"stop_signal", named(policy.stop_signal())},
          {"warn_signal", named(policy.warn_signal())},
          {"warn_lead", seconds(policy.warn_lead())},
          {"mem", unless_zero(policy.memory())},
          {"retry_mem_factor", or_null(policy.memory_factor() != 0, policy.memory_factor())}};
}

Json gate(const pb::Gate& gate) {
  return {{"is_held", gate.is_held()},
          {"max_running", unless_zero(gate.max_running())},
          {"awaited", gate.awaited()},
          {"aborted_by", unless_zero(gate.aborted_by())}};
}

void add_accounts(Json& fields, const pb::TaskInfo& task) {
  if (task.state() == pb::FAILED) add_failure(fields, task.failure());
  add_usage(fields, task.usage());
  for (const pb::PastAttempt& past : task.reruns().past()) {
    Json attempt{{"instance", past.instance()},           {"worker", past.worker()},
                 {"started_at", time(past.started_at())}, {"finished_at", time(past.ended_at())},
                 {"error", describe_ending(past)},        {"sequel", name_of(past.sequel())}};
    add_failure(attempt, past.outcome());
    add_usage(attempt, past.usage());
    fields["earlier_attempts"].push_back(std::move(attempt));
  }
}

}  // namespace towline::app::json
