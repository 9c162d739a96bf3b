#include "core/model/spec.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "core/cards/terms.hpp"
#include "core/files/plan.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"

namespace towline::core {

Result<> validate(const pb::TaskSpec& task) {
  if (task.args().empty() || task.args(0).empty()) return fail("the program to run is missing");
  if (task.input().size() > limits::kStdinBytes) {
    return fail("stdin is over the limit of {} MiB; put the data in a file",
                limits::kStdinBytes / limits::kMiB);
  }
  if (task.ByteSizeLong() - task.input().size() > limits::kCommandBytes) {
    return fail("the command and its environment are over the limit of {} MiB",
                limits::kCommandBytes / limits::kMiB);
  }
  if (task.time_limit() < 0 || Duration{task.time_limit()} > limits::kDuration) {
    return fail("the time limit is out of range");
  }
  if (std::ranges::count(placeholders_in(task.cwd()), "CWD") > 0) {
    return fail("the working directory cannot contain %{{CWD}}; did you mean %{{SUBMIT_DIR}}?");
  }
  for (const auto* paths : {&task.inputs(), &task.outputs()}) {
    if (std::cmp_greater(paths->size(), limits::kDeclaredPaths)) {
      return fail("{} paths are over the limit of {} inputs or outputs; name their folder",
                  paths->size(), limits::kDeclaredPaths);
    }
    for (const std::string& path : *paths) TRY(check_declared(path));
  }
  if (task.has_terms() || task.has_lease()) TRY(validate_terms(task));
  if (task.has_policy()) TRY(validate_policy(task));
  const bool is_usual = task.variants().empty() && task.cpus() <= limits::kCpus;
  return is_usual ? Result<>{} : validate(variants_of(task));
}

Result<IdSet> validate(const pb::JobSpec& spec) {
  if (spec.name().size() > limits::kNameBytes) {
    return fail("the job's name is over the limit of {} bytes", limits::kNameBytes);
  }
  if (spec.name().find_first_of("\t\n") != std::string::npos) {
    return fail("a job's name cannot contain a tab or a newline");
  }
  if (spec.after_size() + spec.after_any_size() > limits::kAwaitedJobs) {
    return fail("a job can wait for at most {} others", limits::kAwaitedJobs);
  }
  if (spec.into_job() != 0 && has_gate(spec)) {
    return fail("--after and --max-running are for a whole job, and cannot go with --job");
  }
  if (spec.opens() && follows_others(spec)) {
    return fail("an open job cannot come after others; hold it, and release it when they end");
  }
  if (spec.opens() || spec.is_graph()) return IdSet{};
  TRY(validate(spec.task()));
  IdSet ids = TRY(id_set_from(spec.ids()));
  if (ids.size() > limits::kTasksPerArray) {
    return fail("{} tasks are over the limit of {} in one array; submit them as several jobs",
                ids.size(), limits::kTasksPerArray);
  }
  if (spec.has_entries() && std::cmp_not_equal(std::ranges::count(spec.entries(), 0), ids.size())) {
    return fail("the job does not have one entry for each task");
  }
  return ids;
}

bool is_plain(const pb::TaskSpec& task) {
  return task.variants().empty() && !task.never_restart() && task.pin() == pb::TaskSpec::UNPINNED &&
         !task.task_dir() && task.input().empty() && task.out().kind() != pb::Sink::STREAM &&
         task.err().kind() != pb::Sink::STREAM && !declares_files(task) && !task.has_terms() &&
         !task.has_policy();
}

bool is_plain(const pb::JobSpec& spec) {
  return is_plain(spec.task()) && !spec.has_max_fails() && spec.parts() == 0 && !spec.is_graph() &&
         !spec.opens() && spec.into_job() == 0 && !has_gate(spec);
}

pb::TaskSpec inherit(pb::TaskSpec own, const pb::TaskSpec& graph) {
  own.set_submit_dir(graph.submit_dir());
  own.set_stream_dir(graph.stream_dir());
  own.set_is_local(graph.is_local());
  if (graph.has_submitter_env()) own.set_submitter_env(graph.submitter_env());
  if (graph.has_umask()) own.set_umask(graph.umask());
  if (own.cwd().empty()) own.set_cwd(graph.cwd());
  if (!own.has_out()) *own.mutable_out() = graph.out();
  if (!own.has_err()) *own.mutable_err() = graph.err();
  return own;
}

}  // namespace towline::core
