#include "core/fleet/batch/recognition.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

constexpr std::string_view kMarkPrefix = "towline-";

bool is_refused_by_pbs(char letter) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-_.";
  return !kAllowed.contains(letter);
}

}  // namespace

std::string job_name(const pb::Queue& queue, const pb::Allocation& allocation) {
  std::string name = queue.spec().name();
  if (name.empty()) name = fmt::format("hq-{}", queue.is_trial() ? 0 : queue.id());
  if (queue.spec().manager() == pb::WorkerConfig::PBS) {
    std::ranges::replace_if(name, is_refused_by_pbs, '_');
  }
  return fmt::format("{}-{}", name, allocation.number());
}

std::string mark_of(const pb::Allocation& allocation) {
  return fmt::format("{}{:016x}", kMarkPrefix, allocation.token());
}

std::string script_path(const pb::Allocation& allocation) {
  return allocation.directory() + "/hq-submit.sh";
}

Lineup::Lineup(const ProviderCall& call, std::span<const BatchJob> jobs)
    : call_(call), jobs_(jobs) {
  for (const BatchJob& job : jobs) by_id_.emplace(bare_id(job.id), &job);
}

std::vector<Sighting> Lineup::sightings() const {
  std::vector<Sighting> seen;
  for (const pb::Allocation& allocation : call_.allocations) {
    const BatchJob* job =
        allocation.id().empty() ? find_by_token(allocation) : find_by_id(allocation);
    if (job == nullptr || is_stranger(*job, allocation)) continue;
    seen.push_back({allocation.number(), job->id, job->standing, job->detail});
  }
  return seen;
}

bool Lineup::has_stranger_with_id_of(const pb::Allocation& allocation) const {
  const BatchJob* job = find_by_id(allocation);
  return job != nullptr && is_stranger(*job, allocation);
}

// Two PBS servers can each have a job with that number, and then ours is meant.
const BatchJob* Lineup::find_by_id(const pb::Allocation& allocation) const {
  const BatchJob* found = nullptr;
  for (auto [each, end] = by_id_.equal_range(bare_id(allocation.id())); each != end; ++each) {
    if (found == nullptr || is_stranger(*found, allocation)) found = each->second;
  }
  return found;
}

// The user's arguments can replace the mark, and a site's wrapper the script, but seldom both.
const BatchJob* Lineup::find_by_token(const pb::Allocation& allocation) const {
  const auto marked = std::ranges::find(jobs_, mark_of(allocation), &BatchJob::mark);
  if (marked != jobs_.end()) return &*marked;
  const auto found = std::ranges::find_if(jobs_, [&](const BatchJob& job) {
    return job.script == script_path(allocation) && !job.mark.starts_with(kMarkPrefix) &&
           job.standing < Standing::completed;
  });
  return found != jobs_.end() ? &*found : nullptr;
}

bool Lineup::is_stranger(const BatchJob& job, const pb::Allocation& allocation) const {
  if (job.mark.starts_with(kMarkPrefix)) return job.mark != mark_of(allocation);
  return !job.script.empty() && job.script != script_path(allocation) && !job.name.empty() &&
         job.name != job_name(call_.queue, allocation);
}

}  // namespace towline::core
