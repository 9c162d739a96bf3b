#include "app/cli/input/job_warnings.hpp"

#include <algorithm>
#include <set>

#include "app/cli/input/file_paths.hpp"
#include "base/text.hpp"
#include "core/files/plan.hpp"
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
              "%{{ENTRY}} works only in arguments, --input and --output; in '{}', use "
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
    io::log(Level::warn,
            "`submit` leaves placeholders in arguments alone; add --expand-args, or use "
            "$HQ_TASK_ID or $HQ_ENTRY in a shell");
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

// Also as a part of `arg`, such as a shell's command or the value of an option.
bool names_path_under(std::string_view arg, std::string_view directory) {
  constexpr std::string_view kBounds = " \t\n\"'`=:,;<>|&()@";
  for (std::size_t at = arg.find(directory); at != std::string::npos;
       at = arg.find(directory, at + 1)) {
    const std::string_view rest = arg.substr(at + directory.size());
    if ((at == 0 || kBounds.contains(arg[at - 1])) &&
        (rest.empty() || rest.starts_with('/') || kBounds.contains(rest.front()))) {
      return true;
    }
  }
  return false;
}

// A folder on the way to a declared path is made too. An output that is here already is most likely
// from an earlier run, but `--output .` says nothing of the files in it.
bool is_provided_for(const std::string& path, const core::FilePlan& plan) {
  const auto leads_to = [&](const core::Root& root) {
    return core::path_within(path, root.path).has_value();
  };
  const auto covers = [&](const core::Root& root) {
    return leads_to(root) || core::path_within(root.path, path).has_value();
  };
  return std::ranges::any_of(plan.inputs, covers) ||
         std::ranges::any_of(plan.outputs, [&](const core::Root& root) {
           return root.local == core::kSubmitFolder ? leads_to(root) : covers(root);
         });
}

// The way from the submit directory to what `arg`, or its part after a `=`, names but lacks.
std::optional<std::string> undeclared_file_in(std::string_view arg, const pb::TaskSpec& task,
                                              const std::string& cwd, const core::FilePlan& plan) {
  for (const std::string_view name : {arg, arg.substr(arg.find('=') + 1)}) {
    if (name.empty() || name.starts_with('/')) continue;
    const std::string path = core::join_path(cwd, name);
    auto way = core::path_within(task.submit_dir(), path);
    if (way && !core::path_within(path, cwd) && !is_provided_for(path, plan) && io::exists(path)) {
      return way;
    }
  }
  return std::nullopt;
}

std::string and_the_rest(const std::vector<std::string>& found) {
  return found.size() > 1 ? fmt::format(" (and {} more)", found.size() - 1) : "";
}

// A job that declares files is meant for workers without a shared disk. Its first task stands for
// all.
void warn_of_files_left_behind(const pb::JobSpec& spec, TaskId first) {
  const pb::TaskSpec& task = spec.task();
  const Attempt attempt{.task = first};
  const core::TaskText text{task, attempt, ""};
  if (!core::path_within(task.submit_dir(), text.cwd())) {
    io::log(Level::warn,
            "The working directory '{}' is outside the submit directory, so tasks fail on a worker "
            "without a shared disk; submit from there or above",
            task.cwd());
  }
  std::optional<std::string> entry;
  if (spec.has_entries()) entry = spec.entries().substr(0, spec.entries().find('\0'));
  const Result<core::FilePlan> plan = core::plan_files(task, attempt, entry, "");
  const std::vector<std::string> names = names_of_current_directory(task.submit_dir());
  std::vector<std::string> absolute;
  std::vector<std::string> undeclared;
  for (std::uint32_t at = 0; const std::string& written : task.args()) {
    if (at++ == task.program_arg()) continue;
    const auto is_named = [&](const std::string& name) { return names_path_under(written, name); };
    if (std::ranges::any_of(names, is_named)) absolute.emplace_back(head(written, 200));
    if (!plan) continue;
    const std::string arg =
        task.expand_args() ? text.argument(written, entry ? &*entry : nullptr) : written;
    if (auto way = undeclared_file_in(arg, task, text.cwd(), *plan)) {
      undeclared.push_back(*std::move(way));
    }
  }
  if (!absolute.empty()) {
    io::log(Level::warn,
            "The argument '{}'{} has an absolute path under the submit directory, which a worker "
            "without a shared disk does not have; make it relative, and declare it",
            absolute.front(), and_the_rest(absolute));
  }
  if (!undeclared.empty()) {
    io::log(Level::warn,
            "The command names '{}'{}, which is not sent to a worker without a shared disk; add "
            "--input {}",
            undeclared.front(), and_the_rest(undeclared), quoted_for_shell(undeclared.front()));
  }
}

}  // namespace

void warn_of_likely_mistakes(const pb::JobSpec& spec) {
  const pb::TaskSpec& task = spec.task();
  const IdSet ids = core::id_set_from(spec.ids()).value();
  const std::uint64_t tasks = ids.size();
  warn_of_unknown_placeholders(task.cwd(), false, false);
  warn_of_output_paths(task, tasks);
  warn_of_arguments(task, spec.has_entries());
  warn_of_declared_files(task, tasks, spec.has_entries());
  if (const auto first = ids.first_from(0); first && core::declares_files(task)) {
    warn_of_files_left_behind(spec, TaskId{*first});
  }
  std::set<std::string> names;
  for (const pb::Variable& variable : task.env()) {
    if (!names.insert(variable.name()).second) {
      io::log(Level::warn, "--env sets {} more than once; the last value counts", variable.name());
    }
  }
  if (tasks == 0) io::log(Level::warn, "The job has no tasks");
}

}  // namespace towline::app
