#include "core/client/job_stats.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/limits.hpp"
#include "core/model/resources.hpp"
#include "core/model/summaries.hpp"

namespace towline::core {
namespace {

double seconds_between(std::int64_t started_ns, std::int64_t ended_ns) {
  return started_ns == 0 ? 0 : std::max(to_seconds(Duration{ended_ns - started_ns}), 0.0);
}

// 0 if it asks for none, for all, or for whole nodes.
double requested(const pb::TaskInfo& task, const pb::TaskSpec& spec, std::string_view resource) {
  const Variants variants = variants_of(spec);
  if (task.variant() >= variants.size()) return 0;
  const auto& needs = variants[task.variant()].needs();
  const auto need = std::ranges::find(needs, resource, &pb::Need::resource);
  return need == needs.end() ? 0 : static_cast<double>(need->amount()) / kUnit;
}

// Without the peak, which differs from task to task.
std::string cause_of(const pb::Outcome& failure) {
  return failure.kind() == pb::Outcome::OUT_OF_MEMORY ? "out of memory" : explain(failure);
}

}  // namespace

double Sample::quantile(double share) const {
  const double rank = std::ceil(share * static_cast<double>(values.size()));
  return values.at(static_cast<std::size_t>(std::max(rank, 1.0)) - 1);
}

double Sample::sum() const { return std::accumulate(values.begin(), values.end(), 0.0); }

void JobStats::add(const pb::TaskInfo& task, const pb::TaskSpec& spec) {
  for (const pb::PastAttempt& past : task.reruns().past()) {
    ++earlier_attempts[past.sequel()];
    earlier_seconds += seconds_between(past.started_at(), past.ended_at());
  }
  if (task.state() == pb::FAILED) {
    const auto [known, is_new] =
        failure_numbers.try_emplace(cause_of(task.failure()), failures.size());
    if (is_new) failures.push_back({known->first});
    failures[known->second].tasks.append(task.id());
  }
  const bool has_result =
      task.state() == pb::FINISHED ||
      (task.state() == pb::FAILED && task.failure().kind() != pb::Outcome::NOT_STARTED);
  if (!has_result || task.started_at() == 0) return;

  const double wall = seconds_between(task.started_at(), task.ended_at());
  wall_seconds.values.push_back(wall);
  if (spec.time_limit() > 0) {
    share_of_time_limit.values.push_back(wall / to_seconds(Duration{spec.time_limit()}));
  }
  if (!task.has_usage()) return;
  const double peak = static_cast<double>(task.usage().peak_kib()) * limits::kKiB;
  cpu_seconds.values.push_back(task.usage().cpu_seconds());
  peak_bytes.values.push_back(peak);
  if (const double mebibytes = requested(task, spec, kMemory); mebibytes > 0) {
    share_of_memory.values.push_back(peak / (mebibytes * limits::kMiB));
  }
  if (const double cpus = requested(task, spec, kCpus); cpus > 0) {
    reserved_cpu_seconds += cpus * wall;
    used_cpu_seconds += task.usage().cpu_seconds();
  }
}

void JobStats::sort() {
  for (Sample* sample :
       {&wall_seconds, &cpu_seconds, &peak_bytes, &share_of_memory, &share_of_time_limit}) {
    std::ranges::sort(sample->values);
  }
  failure_numbers.clear();
  std::ranges::stable_sort(failures, std::greater{},
                           [](const Cause& cause) { return cause.tasks.size(); });
}

std::optional<double> JobStats::cpu_efficiency() const {
  if (reserved_cpu_seconds == 0) return std::nullopt;
  return used_cpu_seconds / reserved_cpu_seconds;
}

}  // namespace towline::core
