#include "app/cli/input/job_flags.hpp"

#include <algorithm>

#include "app/cli/input/entries.hpp"
#include "app/cli/input/job_warnings.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/spec.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

std::string name_after(std::string_view program) {
  std::string name = printable(head(split(program, '/').back(), limits::kNameBytes / 4));
  std::ranges::replace(name, '\n', ' ');
  return name;
}

bool would_task_find(const std::string& program, const std::optional<std::string>& cwd) {
  if (program.contains('/')) {
    return cwd && (cwd->contains("%{") || io::exists(core::join_path(*cwd, program)));
  }
  const std::string path = io::environment_variable("PATH").value_or("");
  return std::ranges::any_of(split(path, ':'), [&](std::string_view directory) {
    return io::exists(core::join_path(directory, program));
  });
}

// Gives the ids of the tasks that the entries are for.
Result<IdSet> add_entries(const JobOptions& options, pb::JobSpec& spec) {
  const std::string path = options.each_line ? *options.each_line : options.from_json.value();
  const std::string name = path == "-" ? "stdin" : path;
  const std::string text =
      TRY(decode_text(TRY(io::read_input(path, limits::kEntryFileBytes)), name));
  Entries entries =
      TRY(options.each_line ? entries_from_lines(text, name) : entries_from_json(text, name));
  if (!entries.doubt.empty()) io::log(Level::warn, "{}", entries.doubt);
  IdSet ids = options.array.value_or(TRY(IdSet::of({{0, UINT32_MAX}}))).below(entries.count);
  if (options.array) entries = pick(entries, ids);
  spec.set_entries(std::move(entries.block));
  return ids;
}

}  // namespace

void JobFlags::declare(Syntax& syntax) {
  const auto parse_source = [](std::string_view text) {
    return parse_choice<Directives>(text, {{"auto", Directives::automatic},
                                           {"file", Directives::file},
                                           {"stdin", Directives::input},
                                           {"off", Directives::off}});
  };
  options_.declare(syntax,
                   style_ == Style::terminal ? "this terminal" : "job-%{{JOB_ID}}/%{{TASK_ID}}.{}");
  syntax.flag("--stdin", reads_stdin_, "Read stdin to its end, and give each task a copy");
  syntax.option("--directives", "auto|file|stdin|off", directives_, parse_source,
                "Where to look for #HQ lines; `auto` is the program if it ends in .sh [auto]");
  syntax.program = &program_;
}

Result<pb::JobSpec> JobFlags::build(bool joins_open_job) const {
  std::string input = reads_stdin_ ? TRY(io::read_input("-", limits::kStdinBytes)) : "";
  const Script script = TRY(find_script(input));
  const JobOptions options = TRY(options_with(script));
  if (joins_open_job && (options.name || options.max_fails)) {
    return fail("--name and --max-fails cannot go with --job; give them to `job open`");
  }

  pb::JobSpec spec;
  pb::TaskSpec& task = *spec.mutable_task() = TRY(build_task(options, script));
  task.set_input(std::move(input));
  spec.set_name(options.name.value_or(name_after(task.args(0))));
  if (options.max_fails) spec.set_max_fails(*options.max_fails);
  options.gate.apply_to(spec);
  if (options.exports_env) pass_on_environment(task, false);
  spec.set_shifts_ids(joins_open_job && !options.array);
  const IdSet ids = options.each_line || options.from_json
                        ? TRY(add_entries(options, spec))
                        : options.array.value_or(TRY(IdSet::parse("0")));
  core::write_to(*spec.mutable_ids(), ids);
  TRY(core::validate(spec));
  warn_of_likely_mistakes(spec);
  return spec;
}

Result<Script> JobFlags::find_script(const std::string& input) const {
  if (directives_ == Directives::input) {
    if (!reads_stdin_) return fail("--directives=stdin needs --stdin");
    return parse_script(TRY(decode_text(input, "stdin")), "stdin");
  }
  const std::string& path = program_.front();
  const bool is_here = io::exists(path);
  // For `submit`, a script that is nowhere to be found is an error. `run` leaves that to the task.
  const bool is_lost = style_ == Style::batch && !is_here && !would_task_find(path, options_.cwd);
  const bool looks_like_one =
      path.ends_with(".sh") ? is_here || is_lost : is_here && path.ends_with(".SH");
  if (directives_ == Directives::off || (directives_ == Directives::automatic && !looks_like_one)) {
    return Script{};
  }
  if (is_here) return read_script(path);
  return fail("cannot read directives from {}: No such file here; --directives=off does without",
              path);
}

Result<JobOptions> JobFlags::options_with(const Script& script) const {
  JobOptions directives;
  Syntax syntax;
  directives.declare(syntax, "");
  TRY(apply_directives(script, syntax));
  JobOptions options = options_;
  options.fall_back_on(directives);

  if (options.gives_cpus_twice()) {
    constexpr std::string_view kClash = "--cpus and --resource cpus=... exclude each other";
    if (options_.gives_cpus_twice()) return fail("{}", kClash);
    return fail("{}, counting the directives of {}", kClash, script.name);
  }
  if (reads_stdin_ && (options.each_line == "-" || options.from_json == "-")) {
    return fail("--stdin has taken stdin; put the entries in a file");
  }
  if (!script.doubt.empty()) io::log(Level::warn, "{}", script.doubt);
  if (options.nodes > 0U && (options.cpus || !options.resources.empty())) {
    io::log(Level::warn, "--nodes takes whole workers, whatever resources they have");
  }
  return options;
}

Result<pb::TaskSpec> JobFlags::build_task(const JobOptions& options, const Script& script) const {
  pb::TaskSpec task = options.describe_task();
  if (!reads_stdin_) task.mutable_args()->Add(script.interpreter.begin(), script.interpreter.end());
  task.set_program_arg(static_cast<std::uint32_t>(task.args_size()));
  task.mutable_args()->Add(program_.begin(), program_.end());
  task.set_submit_dir(TRY(io::current_directory()));
  if (style_ == Style::terminal) {
    task.set_expand_args(true);
    if (task.out().path() == "/dev/stdout") task.clear_out();
    if (task.err().path() == "/dev/stderr") task.clear_err();
  }
  fill_in_paths(task, style_ == Style::terminal ? pb::Sink::RELAY : pb::Sink::FILE);
  return task;
}

}  // namespace towline::app
