#include "core/fleet/spec.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cloud/recipe.hpp"

namespace towline::core {
namespace {

bool is_one_line(std::string_view text) { return printable(text) == text && !text.contains('\n'); }

Result<> validate_limits(const pb::QueueLimits& given) {
  if (given.backlog() == 0 || given.backlog() > limits::kBacklog) {
    return fail("--backlog must be from 1 to {}", limits::kBacklog);
  }
  if (given.max_workers_per_alloc() == 0 || given.max_workers_per_alloc() > limits::kNodes) {
    return fail("--max-workers-per-alloc must be from 1 to {}", limits::kNodes);
  }
  const Duration walltime{given.walltime()};
  const Duration idle_timeout{given.idle_timeout()};
  if (walltime < 1s || walltime > limits::kDuration) {
    return fail("--time-limit must be from 1s to 100 years");
  }
  if (idle_timeout < 0s || idle_timeout > limits::kDuration) {
    return fail("--idle-timeout must be at most 100 years");
  }
  if (worker_life(given) > walltime || worker_life(given) < 0s) {
    return fail("--worker-time-limit, {}, is longer than the allocation's --time-limit, {}",
                format_duration(worker_life(given)), format_duration(walltime));
  }
  return {};
}

}  // namespace

Result<> validate(const pb::QueueSpec& spec) {
  if (spec.manager() == pb::WorkerConfig::EC2) {
    TRY(validate(spec.recipe()));
  } else if (spec.manager() != pb::WorkerConfig::SLURM && spec.manager() != pb::WorkerConfig::PBS) {
    return fail(
        "this server knows only Slurm, PBS and EC2; upgrade it and run `towline server restart`");
  }
  if (spec.ByteSizeLong() > limits::kMiB) return fail("a queue's settings are limited to 1 MiB");
  if (spec.name().size() > limits::kQueueNameBytes || spec.name().contains('/') ||
      !is_one_line(spec.name())) {
    return fail(
        "--name becomes part of a file name, so it must be at most {} bytes of text without "
        "a slash",
        limits::kQueueNameBytes);
  }
  if (const auto bad = std::ranges::find_if_not(spec.manager_args(), is_one_line);
      bad != spec.manager_args().end()) {
    return fail("the manager's arguments go on one line of the script, which '{}' would break",
                printable(*bad));
  }
  if (spec.manager() == pb::WorkerConfig::SLURM &&
      (slurm_clusters(spec).contains(',') || slurm_clusters(spec) == "all")) {
    return fail("job ids are unique only within a cluster; add a queue for each of {}",
                slurm_clusters(spec));
  }
  return validate_limits(spec.limits());
}

std::string_view name_of(pb::WorkerConfig::Manager manager) {
  if (manager == pb::WorkerConfig::EC2) return "EC2";
  return manager == pb::WorkerConfig::PBS ? "PBS" : "Slurm";
}

Duration worker_life(const pb::QueueLimits& limits) {
  return span_from(limits.worker_time_limit() != 0 ? limits.worker_time_limit()
                                                   : limits.walltime());
}

std::uint32_t worker_cap(const pb::QueueLimits& limits) {
  return limits.max_worker_count() != 0 ? limits.max_worker_count() : UINT32_MAX;
}

Prospect prospect_of(const QueueRecord& record, const Shapes& shapes) {
  const bool is_known = record.queue.has_seen();
  Prospect prospect{is_known ? record.queue.seen() : record.spec().declared(), !is_known, shapes};
  prospect.life = worker_life(record.limits());
  prospect.min_utilization = record.spec().min_utilization();
  prospect.most_nodes =
      std::min(record.limits().max_workers_per_alloc(), worker_cap(record.limits()));
  prospect.has_shared_disk = !record.is_in_cloud() || record.spec().recipe().has_shared_disk();
  return prospect;
}

std::string slurm_clusters(const pb::QueueSpec& spec) {
  std::string line = fmt::format("{}", fmt::join(spec.manager_args(), " "));
  std::ranges::replace(line, '=', ' ');
  std::string_view last;
  std::string clusters;
  for (const std::string_view word : split(line, ' ')) {
    if (last == "-M" || last == "--cluster" || last == "--clusters") clusters = word;
    if (word.size() > 2 && word.starts_with("-M")) clusters = word.substr(2);
    last = word;
  }
  return clusters;
}

std::string directory_of(const pb::Queue& queue, const pb::Allocation& allocation) {
  if (queue.is_trial()) return fmt::format("dry-run/{:016x}", allocation.token());
  const std::string& name = queue.spec().name();
  return fmt::format("{}{}{}/{:03}", queue.id(), name.empty() ? "" : "-", name,
                     allocation.number());
}

}  // namespace towline::core
