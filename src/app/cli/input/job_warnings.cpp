#include "app/cli/input/job_warnings.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::uint64_t kManyFiles = 1000;

bool mentions(std::string_view text, std::string_view placeholder) {
  return std::ranges::count(core::placeholders_in(text), placeholder) > 0;
}

void warn_of_unknown_placeholders(std::string_view text, bool is_argument, bool has_entries) {
  const auto known = split("JOB_ID TASK_ID INSTANCE_ID SUBMIT_DIR SERVER_UID CWD", ' ');
  for (const std::string_view name : core::placeholders_in(text)) {
    // In an argument, the likes of curl's %{http_code} are meant for the program.
    const bool looks_like_ours =
        name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string_view::npos;
    if (std::ranges::count(known, name) > 0 || (is_argument && !looks_like_ours)) continue;
    if (name == "ENTRY" && !is_argument) {
      io::log(Level::warn,
              "%{{ENTRY}} works only in the arguments of `run`, --input and --output; in '{}', use "
              "%{{TASK_ID}}",
              text);
    } else if (name != "ENTRY") {
      io::log(Level::warn, "%{{{}}} in '{}' is not a placeholder, and stays as it is", name, text);
    } else if (!has_entries) {
      io::log(Level::warn, "%{{ENTRY}} stays as it is without --each-line or --from-json");
    }
  }
}

void warn_of_output_paths(const pb::TaskSpec& task, std::uint64_t tasks) {
  std::set<std::string> distinct;
  for (const pb::Sink* sink : {&task.out(), &task.err()}) {
    const std::string& path = sink->path();
    warn_of_unknown_placeholders(path, false, false);
    if (sink->kind() != pb::Sink::FILE || path.starts_with("/dev/")) continue;
    const bool is_under_cwd = !path.starts_with('/') || mentions(path, "CWD");
    if (mentions(path, "TASK_ID") || (is_under_cwd && mentions(task.cwd(), "TASK_ID"))) {
      distinct.insert(path);
    } else if (tasks > 1) {
      io::log(Level::warn, "Every task will overwrite '{}'; put %{{TASK_ID}} in the path", path);
    }
  }
  if (task.stream_dir().empty() && distinct.size() * tasks >= kManyFiles) {
    io::log(Level::warn,
            "The job will make {} output files; --stream DIR makes one for each worker",
            distinct.size() * tasks);
  }
  for (const std::string_view name : core::placeholders_in(task.stream_dir())) {
    if (name == "JOB_ID" || name == "SUBMIT_DIR" || name == "SERVER_UID") continue;
    io::log(Level::warn, "%{{{}}} is not a placeholder of the stream's path, and stays as it is",
            name);
  }
}

void warn_of_arguments(const pb::TaskSpec& task, bool has_entries) {
  for (const std::string& arg : task.args()) {
    if (task.expand_args()) warn_of_unknown_placeholders(arg, true, has_entries);
  }
  const auto names_the_task = [](const std::string& arg) {
    return mentions(arg, "TASK_ID") || mentions(arg, "ENTRY");
  };
  if (!task.expand_args() && std::ranges::any_of(task.args(), names_the_task)) {
    io::log(
        Level::warn,
        "`submit` leaves placeholders in arguments alone; use $HQ_TASK_ID or $HQ_ENTRY in a shell");
  }
}

// An input need not be there before its task starts, and a folder can take many tasks' files.
void warn_of_declared_files(const pb::TaskSpec& task, std::uint64_t tasks, bool has_entries) {
  for (const std::string& path : task.inputs()) {
    warn_of_unknown_placeholders(path, true, has_entries);
    if (path.contains("%{") || io::exists(path)) continue;
    io::log(Level::warn, "The input '{}' is not there; a task fails if it starts without it", path);
  }
  for (const std::string& path : task.outputs()) {
    warn_of_unknown_placeholders(path, true, has_entries);
    if (tasks < 2 || path.contains("%{") || path.ends_with('/')) continue;
    io::log(Level::warn,
            "Every task will overwrite '{}'; put %{{TASK_ID}} in the path, or end it with a slash "
            "if it is a folder",
            path);
  }
}

}  // namespace

void warn_of_likely_mistakes(const pb::JobSpec& spec) {
  const pb::TaskSpec& task = spec.task();
  const std::uint64_t tasks = core::id_set_from(spec.ids()).value().size();
  warn_of_unknown_placeholders(task.cwd(), false, false);
  warn_of_output_paths(task, tasks);
  warn_of_arguments(task, spec.has_entries());
  warn_of_declared_files(task, tasks, spec.has_entries());
  std::set<std::string> names;
  for (const pb::Variable& variable : task.env()) {
    if (!names.insert(variable.name()).second) {
      io::log(Level::warn, "--env sets {} more than once; the last value counts", variable.name());
    }
  }
  if (tasks == 0) io::log(Level::warn, "The job has no tasks");
}

}  // namespace towline::app
