// towline job cat
#include <fcntl.h>

#include "app/cli/commands/lookup.hpp"
#include "app/cli/commands/tails.hpp"
#include "base/text.hpp"
#include "core/model/summaries.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

std::string_view why_no_file(pb::Sink::Kind kind) {
  if (kind == pb::Sink::FILE) return "that never started";
  if (kind == pb::Sink::STREAM) return "whose output is streamed; `towline output-log` reads it";
  return kind == pb::Sink::RELAY
             ? "whose output went to the terminal of `towline run`, or to a Python executor"
             : "whose output was discarded";
}

class Cat : public Command {
 public:
  void declare(Syntax& syntax) override {
    const auto parse_channel = [](std::string_view text) {
      return parse_choice<bool>(text, {{"stdout", false}, {"stderr", true}});
    };
    syntax.argument("JOBS", jobs_, parse_last_or_ids, "Ids like 3 or 1-5,9, or `last`");
    syntax.argument("CHANNEL", is_stderr_, parse_channel, "stdout or stderr");
    filter_.declare(syntax);
    syntax.flag("--print-task-header", with_headers_,
                "Put a line with its id before each task's output");
    syntax.flag("--follow", follows_, "Print the output as it comes, until the jobs have ended")
        .alias = "-f";
  }

  Result<> run(Context& context) override {
    if (!context.view.allows_raw_output()) {
      return fail("`job cat` has no JSON form; use --output-mode=cli");
    }
    if (follows_) return follow(context);
    const auto reports = TRY(find_reports(context, jobs_, filter_));
    TRY(log_missing_tasks(context, reports, filter_.ids));
    for (const JobReport& job : reports) TRY(print(context.console, job));
    return {};
  }

 private:
  using WithoutFile = std::map<std::string_view, std::uint64_t>;  // By the reason.

  std::optional<std::string> file_of(const JobReport& job, const pb::TaskInfo& task,
                                     const pb::TaskSpec& spec, WithoutFile& without_file) const {
    const pb::Sink::Kind kind = (is_stderr_ ? spec.err() : spec.out()).kind();
    const auto paths = job.paths_of(task, spec);
    if (kind == pb::Sink::FILE && paths) return (is_stderr_ ? paths->err : paths->out).path();
    ++without_file[why_no_file(kind)];
    return std::nullopt;
  }

  static void tell_of(std::uint32_t job, const WithoutFile& without_file) {
    for (const auto& [reason, tasks] : without_file) {
      io::log(Level::warn, "Job {} has {} {}", job, counted(tasks, "task"), reason);
    }
  }

  Result<> print(Console& console, const JobReport& job) const {
    WithoutFile without_file;
    TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) -> Result<> {
      const auto path = file_of(job, task, spec, without_file);
      if (!path) return {};
      if (with_headers_) console.line(fmt::format("# Job {}, task {}", job.info.id(), task.id()));
      if (const Result<> copied = copy(*path, console); !copied) {
        io::log(Level::warn, "Job {}, task {}: {}", job.info.id(), task.id(),
                copied.error().message);
      }
      return console.flush();
    }));
    tell_of(job.info.id(), without_file);
    return {};
  }

  // Listing a large job takes a while, so the pauses grow with that.
  Result<> follow(Context& context) const {
    constexpr Duration kShortestPause = 200ms;
    TaskFilter filter = filter_;
    if (filter.states.empty() && !filter.ids) {
      filter.states = {pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED, pb::ABORTED};
    }
    const auto jobs = TRY(find_jobs(context, jobs_, IfMissing::fail));
    IdSet ids;
    for (const pb::JobInfo& job : jobs) ids.append(job.id());
    Tails tails{context.console, with_headers_,
                jobs.size() > 1 || core::total(jobs.at(0).counts()) > 1};
    while (true) {
      const Instant began = io::instant();
      TRY(context.client().list_workers(select_id(0), Client::kPatient));  // Sits out a restart.
      const auto reports = TRY(find_reports(context, select_ids(ids), filter));
      std::map<std::uint32_t, WithoutFile> without_file;
      bool is_more_to_come = false;
      for (const JobReport& job : reports) {
        is_more_to_come |= TRY(catch_up(job, tails, without_file[job.info.id()]));
      }
      if (!is_more_to_come) {
        for (const auto& [job, reasons] : without_file) tell_of(job, reasons);
        return {};
      }
      context.client().pause(std::max<Duration>(kShortestPause, 4 * (io::instant() - began)));
    }
  }

  // Whether there is more to come.
  Result<bool> catch_up(const JobReport& job, Tails& tails, WithoutFile& without_file) const {
    std::uint64_t ended = 0;
    TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) -> Result<> {
      ended += task.state() != pb::WAITING && task.state() != pb::RUNNING ? 1 : 0;
      const auto path = file_of(job, task, spec, without_file);
      return path ? tails.catch_up(job.info.id(), task, *path) : Result<>{};
    }));
    if (filter_.ids && ended == filter_.ids->size()) return false;
    return is_under_way(job.info);
  }

  static Result<> copy(const std::string& path, Console& console) {
    return io::read_in_pieces(TRY(io::open_file(path, O_RDONLY | O_NONBLOCK)), path,
                              [&](std::string_view piece) {
                                console.write(piece);
                                return Result<>{};
                              });
  }

  pb::Selector jobs_;
  bool is_stderr_ = false;
  TaskFilter filter_;
  bool with_headers_ = false;
  bool follows_ = false;
};

}  // namespace

void add_cat_command(Commands& commands) {
  add<Cat>(commands, "job cat", "Print the output files of tasks",
           "job cat last stderr --task-status failed");
}

}  // namespace towline::app
