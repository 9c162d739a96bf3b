#include "host/batch/provider.hpp"

#include <algorithm>

#include "core/fleet/batch/recognition.hpp"
#include "host/batch/folders.hpp"
#include "host/batch/pbs.hpp"
#include "host/batch/slurm.hpp"

namespace towline::host {
namespace {

using core::ProviderAnswer;
using core::ProviderCall;
using core::script_path;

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
  submitter.variable = fmt::format("{}={}", kMarkVariable, core::mark_of(allocation));
  const Result<ToolRun> ran = run(submitter);
  if (!ran) return failure(ran.error().message, true);
  if (!ran->has_succeeded()) return failure(ran->account, !has_lost_touch(*ran));
  const auto id = system.id_in(ran->out);
  if (!id) return failure("no job id came back: " + ran->account, false);
  mark_submitted(allocation, *id);
  return {{{allocation.number(), *id, core::Standing::waiting}}};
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
  ProviderAnswer answer{core::Lineup{call, listing.jobs}.sightings(), listing.error};
  for (const core::Sighting& seen : answer.sightings) {
    const auto asked = std::ranges::find(call.allocations, seen.number, &pb::Allocation::number);
    if (asked->id().empty()) mark_submitted(*asked, seen.id);
  }
  return answer;
}

// It goes ahead if the list fails: a leaked allocation is far likelier than a reused id.
ProviderAnswer cancel_jobs(const BatchSystem& system, const ProviderCall& call) {
  const Listing listing = call.queue.is_trial() ? Listing{} : ask_about(system, call);
  const core::Lineup lineup{call, listing.jobs};
  ProviderAnswer answer;
  for (const pb::Allocation& allocation : call.allocations) {
    if (lineup.has_stranger_with_id_of(allocation)) {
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
