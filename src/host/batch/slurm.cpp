#include "host/batch/slurm.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/fleet/spec.hpp"

namespace towline::host {
namespace {

constexpr const char* kSqueueFormat = "--format=%i\x1f%T\x1f%r\x1f%j\x1f%k\x1f%o";

// The states and flags of squeue(1), up to Slurm 25.11.
core::Standing standing_in_slurm(std::string_view state, std::string_view reason) {
  using enum core::Standing;
  static const std::map<std::string_view, core::Standing> standings{
      {"PENDING", waiting},     {"CONFIGURING", waiting}, {"POWER_UP_NODE", waiting},
      {"REQUEUED", waiting},    {"REQUEUE_FED", waiting}, {"REQUEUE_HOLD", waiting},
      {"EXPEDITING", waiting},  {"SPECIAL_EXIT", stuck},  {"RESV_DEL_HOLD", stuck},
      {"RUNNING", running},     {"COMPLETING", running},  {"RESIZING", running},
      {"SIGNALING", running},   {"STAGE_OUT", running},   {"STOPPED", running},
      {"SUSPENDED", running},   {"COMPLETED", completed}, {"TIMEOUT", expired},
      {"PREEMPTED", preempted}, {"CANCELLED", canceled},  {"FAILED", failed},
      {"BOOT_FAIL", failed},    {"DEADLINE", failed},     {"NODE_FAIL", failed},
      {"OUT_OF_MEMORY", failed}};
  // The others, such as REVOKED and LAUNCH_FAILED, do not tell whether the job will yet run.
  const core::Standing* standing = find_in(standings, state);
  if (standing == nullptr) return unknown;
  const bool is_held_by_slurm =
      reason == "JobHoldMaxRequeue" || (reason.contains("failed") && reason.ends_with("held"));
  return *standing == waiting && is_held_by_slurm ? stuck : *standing;
}

BatchJob slurm_job(std::string_view id, std::string_view state, std::string_view reason) {
  const bool has_reason = !reason.empty() && reason != "None";
  return {std::string{id}, standing_in_slurm(state, reason),
          has_reason ? fmt::format("{}: {}", state, reason) : std::string{state}};
}

}  // namespace

Slurm::Slurm(Tool base, const pb::QueueSpec& spec)
    : BatchSystem(std::move(base)), cluster_(core::slurm_clusters(spec)) {}

Tool Slurm::submitter(const std::string& script) const { return tool({"sbatch", script}); }

// With --parsable among the user's arguments, the reply is "ID" or "ID;CLUSTER".
std::optional<std::string> Slurm::id_in(std::string_view reply) const {
  for (const std::string_view line : split(reply, '\n')) {
    const auto words = split(trim(line), ' ');
    if (words.size() > 3 && in_lower_case(trim(line)).starts_with("submitted batch job ")) {
      return std::string{words[3]};
    }
  }
  const std::string_view id = split(trim(reply), ';').front();
  return parse_uint(id) ? std::optional<std::string>{id} : std::nullopt;
}

Tool Slurm::canceler(const std::string& id) const {
  return tool(in_cluster({"scancel", id}), "SCANCEL_");
}

// By user, because for several ids squeue fetches everybody's jobs. The user's SQUEUE_ variables
// could hide ours.
Listing Slurm::list(const std::vector<std::string>& ids, bool all) const {
  const Result<ToolRun> ran =
      run(tool(in_cluster({"squeue", "--noheader", "--all", "--states=all",
                           fmt::format("--user={}", ::getuid()), kSqueueFormat}),
               "SQUEUE_"));
  Listing listing{.error = ran ? ran->account : ran.error().message};
  if (ran && ran->has_succeeded()) {
    auto jobs = parse_squeue(ran->out);
    if (jobs) return {*std::move(jobs)};
    listing.error = jobs.error().message;
  }
  // Some sites withhold squeue, or put a script of their own in its place.
  if (ran && (has_lost_touch(*ran) || ran->err.contains("Unable to contact"))) return listing;
  if (all ? show_all(listing) : show_each(ids, listing)) listing.error.reset();
  return listing;
}

// These are everybody's jobs, but it is only after a submission has failed.
Result<> Slurm::show_all(Listing& into) const {
  const std::string shown = TRY(output_of(tool(in_cluster({"scontrol", "show", "job"}))));
  if (!shown.starts_with("JobId=") && !shown.starts_with("No jobs")) return fail("no list");
  for (std::string_view rest = shown; rest.starts_with("JobId=");) {
    const std::string_view record = rest.substr(0, rest.find("\nJobId="));
    const std::string id{scontrol_value(record, "JobId").value_or("")};
    into.jobs.push_back(TRY(parse_scontrol_job(record, id)));
    rest.remove_prefix(std::min(record.size() + 1, rest.size()));
  }
  return {};
}

Result<> Slurm::show_each(const std::vector<std::string>& ids, Listing& into) const {
  for (const std::string& id : ids) {
    const ToolRun ran = TRY(run(tool(in_cluster({"scontrol", "show", "job", id}))));
    if (ran.has_succeeded()) {
      into.jobs.push_back(TRY(parse_scontrol_job(ran.out, id)));
    } else if (!complains_only_of_old_jobs(ran)) {
      return fail("{}", ran.account);
    }
  }
  return {};
}

std::vector<std::string> Slurm::in_cluster(std::vector<std::string> args) const {
  if (!cluster_.empty()) args.insert(args.begin() + 1, "--clusters=" + cluster_);
  return args;
}

// The names and comments of the user's other jobs can hold anything, so odd lines are passed over.
Result<std::vector<BatchJob>> parse_squeue(std::string_view output) {
  std::vector<BatchJob> jobs;
  std::string_view odd_line;
  for (const std::string_view line : split(output, '\n')) {
    const auto fields = split(line, '\x1f');
    if (fields.size() >= 3) jobs.push_back(slurm_job(trim(fields[0]), fields[1], fields[2]));
    if (fields.size() == 6) {
      jobs.back().name = fields[3];
      jobs.back().mark = fields[4];
      jobs.back().script = fields[5];
    }
    if (!trim(line).empty() && !line.starts_with("CLUSTER:")) odd_line = line;
  }
  if (jobs.empty() && !odd_line.empty()) return fail("squeue said '{}'", head(odd_line, 200));
  return jobs;
}

Result<BatchJob> parse_scontrol_job(std::string_view output, const std::string& id) {
  const auto state = scontrol_value(output, "JobState");
  if (!state) return fail("scontrol shows no JobState for job {}", id);
  const auto rest_of_line = [&](std::string_view key) {
    const auto first_word = scontrol_value(output, key);
    if (!first_word) return std::string_view{};
    const std::string_view rest = output.substr(first_word->data() - output.data());
    return trim(rest.substr(0, rest.find('\n')));
  };
  BatchJob job = slurm_job(id, *state, scontrol_value(output, "Reason").value_or(""));
  job.name = rest_of_line("JobName");
  job.mark = rest_of_line("Comment");
  job.script = rest_of_line("Command");
  return job;
}

std::optional<std::string_view> scontrol_value(std::string_view output, std::string_view key) {
  for (const std::string_view line : split(output, '\n')) {
    for (const std::string_view word : split(trim(line), ' ')) {
      if (word.starts_with(key) && word.substr(key.size()).starts_with('=')) {
        return word.substr(key.size() + 1);
      }
    }
  }
  return std::nullopt;
}

}  // namespace towline::host
