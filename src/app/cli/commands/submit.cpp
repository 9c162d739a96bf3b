// towline submit
#include <unistd.h>

#include "app/cli/command.hpp"
#include "app/cli/input/job_flags.hpp"
#include "app/cli/views/wording.hpp"
#include "app/client/wake.hpp"
#include "core/model/summaries.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

Text progress_line(const pb::Reply::Status& status) {
  const pb::TaskCounts& counts = status.counts();
  Text line = fmt::format(" {}/{} jobs, {}/{} tasks", status.ended_jobs(), status.jobs(),
                          core::total(counts) - core::unfinished(counts), core::total(counts));
  for (const pb::TaskState state : {pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) line += Text{fmt::format(" {} ", count)} + colored(state);
  }
  // A line that wraps cannot be drawn over.
  const std::size_t columns = io::terminal_columns(STDOUT_FILENO).value_or(SIZE_MAX);
  const std::string plain = without_colors(line.colored());
  if (columns < plain.size() + 8) return plain.substr(1, columns - 1);
  return progress_bar(counts, std::min<std::size_t>(columns - plain.size() - 3, 40)) + line;
}

class Submit : public Command {
 public:
  void declare(Syntax& syntax) override {
    flags_.declare(syntax);
    syntax.flag("--wait", wait_, "Return only when the job has ended");
    syntax.flag("--progress", progress_, "Wait, with a progress bar").excludes("--wait");
  }

  Result<> run(Context& context) override {
    pb::JobSpec spec = TRY(flags_.build());
    if (has_background_run(context.dir)) pass_on_environment(*spec.mutable_task(), true);
    const JobId job = TRY(context.client().submit(std::move(spec)));
    context.view.submitted(job);
    TRY(context.console.flush());
    if (!wait_ && !progress_) return {};

    const auto draw = [&](const pb::Reply::Status& status) {
      if (!progress_) return;
      context.console.write("\r\x1b[2K");
      context.console.write_colored(progress_line(status).colored());
      std::ignore = context.console.flush();
    };
    const auto ended = context.client().watch({job}, {.on_status = draw});
    if (progress_) context.console.line("");
    if (!ended) return std::unexpected(ended.error());
    if (ended->unknown_jobs() == 0) return {};
    return fail(
        "the server no longer knows job {}: it was forgotten, or lost with a damaged part of the "
        "journal",
        raw(job));
  }

 private:
  JobFlags flags_{JobFlags::Style::batch};
  bool wait_ = false;
  bool progress_ = false;
};

}  // namespace

void add_submit_command(Commands& commands, const std::string& path) {
  add<Submit>(commands, path, "Queue a command, or an array of them, and return at once",
              path + " --array 1-1000 --cpus 4 -- sh -c './simulate --seed $HQ_TASK_ID'");
}

}  // namespace towline::app
