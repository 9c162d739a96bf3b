#include "app/cli/input/job_flags.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "app/cli/input/entries.hpp"
#include "app/cli/input/values.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/spec.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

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
              "%{{ENTRY}} works only in the arguments of `run`; in '{}', use %{{TASK_ID}}", text);
    } else if (name != "ENTRY") {
      io::log(Level::warn, "%{{{}}} in '{}' is not a placeholder, and stays as it is", name, text);
    } else if (!has_entries) {
      io::log(Level::warn, "%{{ENTRY}} stays as it is without --each-line or --from-json");
    }
  }
}

void warn_of_likely_mistakes(const pb::JobSpec& spec, std::uint64_t tasks) {
  const pb::TaskSpec& task = spec.task();
  warn_of_unknown_placeholders(task.cwd(), false, false);
  for (const pb::Sink* sink : {&task.out(), &task.err()}) {
    const std::string& path = sink->path();
    warn_of_unknown_placeholders(path, false, false);
    const bool is_under_cwd = !path.starts_with('/') || mentions(path, "CWD");
    const bool is_distinct =
        mentions(path, "TASK_ID") || (is_under_cwd && mentions(task.cwd(), "TASK_ID"));
    if (tasks > 1 && sink->kind() == pb::Sink::FILE && !is_distinct && !path.starts_with("/dev/")) {
      io::log(Level::warn, "Every task will overwrite '{}'; put %{{TASK_ID}} in the path", path);
    }
  }
  for (const std::string& arg : task.args()) {
    if (task.expand_args()) warn_of_unknown_placeholders(arg, true, spec.has_entries());
  }
  const auto names_the_task = [](const std::string& arg) {
    return mentions(arg, "TASK_ID") || mentions(arg, "ENTRY");
  };
  if (!task.expand_args() && std::ranges::any_of(task.args(), names_the_task)) {
    io::log(
        Level::warn,
        "`submit` leaves placeholders in arguments alone; use $HQ_TASK_ID or $HQ_ENTRY in a shell");
  }
  std::set<std::string> names;
  for (const pb::Variable& variable : task.env()) {
    if (!names.insert(variable.name()).second) {
      io::log(Level::warn, "--env sets {} more than once; the last value counts", variable.name());
    }
  }
  if (tasks == 0) io::log(Level::warn, "The job has no tasks");
}

}  // namespace

void JobFlags::declare(Syntax& syntax) {
  const auto where = [&](std::string_view channel) {
    return fmt::format("A path, `none`, or PATH:rm-if-finished [{}]",
                       style_ == Style::terminal
                           ? "this terminal"
                           : fmt::format("job-%{{JOB_ID}}/%{{TASK_ID}}.{}", channel));
  };
  syntax.option("--array", "IDS", array_, IdSet::parse,
                "One task for each id: 1-100, 0-20:5, 1,4,9");
  syntax.option("--each-line", "FILE", each_line_, parse_path,
                "One task for each line, which it gets as its entry (- is stdin)");
  syntax
      .option("--from-json", "FILE", from_json_, parse_path,
              "One task for each element of a JSON array")
      .excludes("--each-line");
  syntax.option("--name", "NAME", name_, parse_text, "The job's name [the program's]");
  syntax.option("--cpus", "N", cpus_, parse_cpu_request,
                "Cpus for each task, or `all` of a worker's [1]");
  syntax.option("--priority", "N", priority_, parse_priority, "Higher starts first [0]");
  syntax.option("--time-limit", "TIME", time_limit_, parse_positive_duration,
                "Stop and fail a task that runs longer: 90s, 1h30m");
  syntax.option("--crash-limit", "N", crash_limit_, parse_crash_limit,
                "Fail a task that has lost this many workers, or `unlimited` [5]");
  syntax.repeated("--env", "NAME=VALUE", env_, parse_variable, "Set a variable; can be repeated");
  syntax.option("--cwd", "PATH", cwd_, parse_path, "Where tasks run [this directory]");
  syntax.option("--stdout", "PATH", out_, parse_sink, where("stdout"));
  syntax.option("--stderr", "PATH", err_, parse_sink, where("stderr"));
  syntax.program = &program_;
}

Result<pb::JobSpec> JobFlags::build() const {
  pb::JobSpec spec;
  *spec.mutable_task() = TRY(build_task());
  spec.set_name(
      name_.value_or(printable(head(split(program_.front(), '/').back(), limits::kNameBytes / 4))));
  if (!name_) std::ranges::replace(*spec.mutable_name(), '\n', ' ');
  const IdSet ids =
      each_line_ || from_json_ ? TRY(add_entries(spec)) : array_.value_or(TRY(IdSet::parse("0")));
  core::write_to(*spec.mutable_ids(), ids);
  TRY(core::validate(spec));
  warn_of_likely_mistakes(spec, ids.size());
  return spec;
}

Result<pb::TaskSpec> JobFlags::build_task() const {
  pb::TaskSpec task;
  task.mutable_args()->Add(program_.begin(), program_.end());
  task.mutable_env()->Add(env_.begin(), env_.end());
  task.set_submit_dir(TRY(io::current_directory()));
  task.set_cwd(cwd_);
  *task.mutable_out() = build_sink(out_, "stdout");
  *task.mutable_err() = build_sink(err_, "stderr");
  task.set_cpus(cpus_);
  task.set_priority(priority_);
  task.set_time_limit(time_limit_.count());
  task.set_crash_limit(crash_limit_);
  task.set_expand_args(style_ == Style::terminal);
  return task;
}

pb::Sink JobFlags::build_sink(const std::optional<pb::Sink>& given,
                              std::string_view extension) const {
  pb::Sink sink;
  sink.set_kind(style_ == Style::terminal ? pb::Sink::RELAY : pb::Sink::FILE);
  const bool names_our_own =
      style_ == Style::terminal && given && given->path() == fmt::format("/dev/{}", extension);
  if (given && !names_our_own) sink = *given;
  if (sink.kind() == pb::Sink::FILE && sink.path().empty()) {
    sink.set_path(fmt::format("%{{CWD}}/job-%{{JOB_ID}}/%{{TASK_ID}}.{}", extension));
  }
  return sink;
}

Result<IdSet> JobFlags::add_entries(pb::JobSpec& spec) const {
  const std::string path = each_line_ ? *each_line_ : from_json_.value();
  const std::string name = path == "-" ? "stdin" : path;
  const std::string text =
      TRY(decode_text(TRY(io::read_input(path, limits::kEntryFileBytes)), name));
  Entries entries =
      TRY(each_line_ ? entries_from_lines(text, name) : entries_from_json(text, name));
  if (!entries.doubt.empty()) io::log(Level::warn, "{}", entries.doubt);
  IdSet ids = array_.value_or(TRY(IdSet::of({{0, UINT32_MAX}}))).below(entries.count);
  if (array_) entries = pick(entries, ids);
  spec.set_entries(std::move(entries.block));
  return ids;
}

void pass_on_environment(pb::TaskSpec& task, bool is_background) {
  std::string& block = *task.mutable_submitter_env();
  for (char** variable = environ; *variable != nullptr; ++variable) {
    block.append(*variable).append(1, '\0');
  }
  task.set_umask(::umask(0));
  ::umask(task.umask());
  task.set_is_local(is_background);
}

}  // namespace towline::app
