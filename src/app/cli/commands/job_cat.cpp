// towline job cat
#include <fcntl.h>

#include "app/cli/commands/lookup.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

std::string_view why_no_file(pb::Sink::Kind kind) {
  if (kind == pb::Sink::FILE) return "that never started";
  if (kind == pb::Sink::STREAM) return "whose output is streamed; `towline output-log` reads it";
  return kind == pb::Sink::RELAY ? "whose output went to the terminal of `towline run`"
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
  }

  Result<> run(Context& context) override {
    if (!context.view.allows_raw_output()) {
      return fail("`job cat` has no JSON form; use --output-mode=cli");
    }
    const auto reports = TRY(find_reports(context, jobs_, filter_));
    for (const JobReport& job : reports) TRY(print(context.console, job));
    return {};
  }

 private:
  Result<> print(Console& console, const JobReport& job) const {
    std::map<std::string_view, std::uint64_t> without_file;  // By the reason.
    TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) -> Result<> {
      const pb::Sink::Kind kind = (is_stderr_ ? spec.err() : spec.out()).kind();
      const auto paths = job.paths_of(task, spec);
      if (kind != pb::Sink::FILE || !paths) {
        ++without_file[why_no_file(kind)];
        return {};
      }
      if (with_headers_) console.line(fmt::format("# Job {}, task {}", job.info.id(), task.id()));
      const Result<> copied = copy((is_stderr_ ? paths->err : paths->out).path(), console);
      if (!copied) {
        io::log(Level::warn, "Job {}, task {}: {}", job.info.id(), task.id(),
                copied.error().message);
      }
      return console.flush();
    }));
    for (const auto& [reason, tasks] : without_file) {
      io::log(Level::warn, "Job {} has {} {}", job.info.id(), counted(tasks, "task"), reason);
    }
    return {};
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
};

}  // namespace

void add_cat_command(Commands& commands) {
  add<Cat>(commands, "job cat", "Print the output files of tasks",
           "job cat last stderr --task-status failed");
}

}  // namespace towline::app
