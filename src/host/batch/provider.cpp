#include "host/batch/provider.hpp"

#include <algorithm>
#include <map>

#include "core/fleet/spec.hpp"
#include "host/batch/folders.hpp"
#include "host/batch/pbs.hpp"
#include "host/batch/slurm.hpp"

namespace towline::host {
namespace {

using core::ProviderAnswer;
using core::ProviderCall;

constexpr Duration kParseTimeout = 10s;

ProviderAnswer submit_script(const BatchSystem& system, const ProviderCall& call,
                             const Homeland& home) {
  const pb::Allocation& allocation = call.allocations.front();
  const auto failure = [&](const std::string& error, bool is_refusal) {
    mark_failed(allocation, error);
    const std::string where =
        call.queue.is_trial() ? "\nThe script is " + script_path(allocation) : "";
    return ProviderAnswer{.error = error + where, .is_refusal = is_refusal};
  };
  const Result<> written = write_script(allocation, make_script(call.queue, allocation, home));
  if (!written) return failure(written.error().message, true);
  if (call.queue.is_trial()) {
    const Result<ToolRun> parsed =
        run({{"/bin/bash", "-n", script_path(allocation)}, kParseTimeout});
    if (parsed && !parsed->has_succeeded()) {
      return failure("the start, wrap or stop command breaks the script: " + parsed->account, true);
    }
  }
  Tool submitter = system.submitter(script_path(allocation));
  submitter.variable = fmt::format("{}={}", kMarkVariable, mark_of(allocation));
  const Result<ToolRun> ran = run(submitter);
  if (!ran) return failure(ran.error().message, true);
  if (!ran->has_succeeded()) return failure(ran->account, !has_lost_touch(*ran));
  const auto id = system.id_in(ran->out);
  if (!id) return failure("no job id came back: " + ran->account, false);
  mark_submitted(allocation, *id);
  return {{{allocation.number(), *id, core::Standing::waiting}}};
}

// The user's arguments can replace the mark, and a site's wrapper the script, but seldom both.
const BatchJob* find_by_token(const std::vector<BatchJob>& jobs, const pb::Allocation& allocation) {
  const auto marked = std::ranges::find(jobs, mark_of(allocation), &BatchJob::mark);
  if (marked != jobs.end()) return &*marked;
  const auto found = std::ranges::find_if(jobs, [&](const BatchJob& job) {
    return job.script == script_path(allocation) && !job.mark.starts_with("towline-") &&
           job.standing < core::Standing::completed;
  });
  return found != jobs.end() ? &*found : nullptr;
}

// A manager that has lost its state gives out the same ids again, and we must not cancel those.
bool is_stranger(const BatchJob& job, const pb::Queue& queue, const pb::Allocation& allocation) {
  if (job.mark.starts_with("towline-")) return job.mark != mark_of(allocation);
  return !job.script.empty() && job.script != script_path(allocation) && !job.name.empty() &&
         job.name != job_name(queue, allocation);
}

Listing ask_about(const BatchSystem& system, const ProviderCall& call) {
  std::vector<std::string> ids;
  for (const pb::Allocation& allocation : call.allocations) {
    if (!allocation.id().empty()) ids.push_back(allocation.id());
  }
  return system.list(ids, ids.size() < call.allocations.size());
}

ProviderAnswer list_jobs(const BatchSystem& system, const ProviderCall& call) {
  const Listing listing = ask_about(system, call);
  std::map<std::string_view, const BatchJob*> by_id;
  for (const BatchJob& job : listing.jobs) by_id[core::bare_id(job.id)] = &job;

  ProviderAnswer answer{.error = listing.error};
  for (const pb::Allocation& allocation : call.allocations) {
    const BatchJob* job = allocation.id().empty() ? find_by_token(listing.jobs, allocation)
                                                  : by_id[core::bare_id(allocation.id())];
    if (job == nullptr || is_stranger(*job, call.queue, allocation)) continue;
    if (allocation.id().empty()) mark_submitted(allocation, job->id);
    answer.sightings.push_back({allocation.number(), job->id, job->standing, job->detail});
  }
  return answer;
}

ProviderAnswer cancel_jobs(const BatchSystem& system, const ProviderCall& call) {
  const Listing listing = call.queue.is_trial() ? Listing{} : ask_about(system, call);
  ProviderAnswer answer;
  for (const pb::Allocation& allocation : call.allocations) {
    const auto listed = std::ranges::find(listing.jobs, allocation.id(), &BatchJob::id);
    if (listed != listing.jobs.end() && is_stranger(*listed, call.queue, allocation)) {
      answer.sightings.push_back({allocation.number(), allocation.id(), core::Standing::canceled});
      continue;
    }
    const Result<ToolRun> ran = run(system.canceler(allocation.id()));
    if (ran && (ran->has_succeeded() || complains_only_of_old_jobs(*ran))) {
      answer.sightings.push_back({allocation.number(), allocation.id(), core::Standing::canceled});
      if (call.queue.is_trial()) remove_folder(allocation);
      continue;
    }
    answer.error = fmt::format("job {} is not canceled yet: {}", allocation.id(),
                               ran ? ran->account : ran.error().message);
    if (!ran || has_lost_touch(*ran)) break;
  }
  return answer;
}

ProviderAnswer answer_with(const BatchSystem& system, const ProviderCall& call,
                           const Homeland& home) {
  if (call.kind == ProviderCall::Kind::launch) return submit_script(system, call, home);
  return call.kind == ProviderCall::Kind::list ? list_jobs(system, call)
                                               : cancel_jobs(system, call);
}

}  // namespace

ProviderAnswer call_batch_system(const ProviderCall& call, const Homeland& home, Duration timeout) {
  const Tool base{.timeout = timeout, .directory = call.allocations.front().directory()};
  if (call.queue.spec().manager() == pb::WorkerConfig::PBS) {
    return answer_with(Pbs{base}, call, home);
  }
  return answer_with(Slurm{base, call.queue.spec()}, call, home);
}

}  // namespace towline::host
