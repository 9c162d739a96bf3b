// towline submit
#include "app/cli/command.hpp"
#include "app/cli/input/job_flags.hpp"
#include "app/cli/views/wording.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

Text progress_line(const pb::Reply::Status& status) {
  const pb::TaskCounts& counts = status.counts();
  Text line = progress_bar(counts) +
              fmt::format(" {}/{} jobs, {}/{} tasks", status.ended_jobs(), status.jobs(),
                          core::total(counts) - core::unfinished(counts), core::total(counts));
  for (const pb::TaskState state : {pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) line += Text{fmt::format(" {} ", count)} + colored(state);
  }
  return line;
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
    return ended ? Result<>{} : std::unexpected(ended.error());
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
