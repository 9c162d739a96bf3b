// towline run
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "app/cli/commands/leasing.hpp"
#include "app/cli/commands/lookup.hpp"
#include "app/cli/input/job_flags.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/cli/run/follower.hpp"
#include "app/cli/views/wording.hpp"
#include "app/client/wake.hpp"
#include "app/worker/will.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/summaries.hpp"
#include "host/process/keeper.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kCausesShown = 10;
constexpr Duration kLastWordsTimeout = 3s;

void say(const std::string& text) {
  std::ignore = io::write_all(STDERR_FILENO, printable(text) + "\n");
}

void summarize_failures(const pb::JobInfo& job, const std::map<std::string, IdSet>& by_cause) {
  std::vector<std::pair<std::string, IdSet>> causes{by_cause.begin(), by_cause.end()};
  std::ranges::stable_sort(causes, std::greater{},
                           [](const auto& cause) { return cause.second.size(); });
  say(fmt::format("towline: {} of {} failed", job.counts().failed(),
                  counted(core::total(job.counts()), "task")));
  for (const auto& [cause, ids] : std::span{causes}.first(std::min(causes.size(), kCausesShown))) {
    say(fmt::format("  {} {}: {}", ids.size() == 1 ? "task" : "tasks", abridged(ids), cause));
  }
  if (causes.size() > kCausesShown) {
    say(fmt::format("  and {}", counted(causes.size() - kCausesShown, "other cause")));
  }
  say(fmt::format("For all of them: towline task list {} --task-status failed -v", job.id()));
}

// Says what went wrong, and gives the exit status.
Result<int> conclude(Context& context, JobId id) {
  const auto reports = TRY(find_reports(context, select_id(raw(id))));
  if (reports.empty()) return 1;
  const pb::JobInfo& job = reports.front().info;
  std::map<std::string, IdSet> by_cause;
  int status = 1;
  TRY(reports.front().for_each_failed_task(
      [&](const pb::TaskInfo& task, const pb::TaskSpec& /*spec*/) {
        by_cause[core::explain(task.failure())].append(task.id());
        if (core::total(job.counts()) == 1) status = core::exit_status(task.failure());
        return Result<>{};
      }));
  if (!by_cause.empty() && core::total(job.counts()) == 1) {
    say(fmt::format("towline: the task failed: {}", by_cause.begin()->first));
  } else if (!by_cause.empty()) {
    summarize_failures(job, by_cause);
  }
  if (job.gate().aborted_by() != 0) {
    say(fmt::format("towline: nothing ran, because job {} did not finish",
                    job.gate().aborted_by()));
  } else if (job.counts().aborted() > 0) {
    say(fmt::format("towline: --max-fails aborted {}", counted(job.counts().aborted(), "task")));
  }
  if (job.has_cancel_reason()) {
    say(fmt::format("towline: job {} was canceled{}{}", job.id(),
                    job.cancel_reason().empty() ? "" : ": ", job.cancel_reason()));
  }
  return status;
}

class Run : public Command {
 public:
  void declare(Syntax& syntax) override {
    flags_.declare(syntax);
    // So that a `submit` line works as it stands. `run` does both anyway.
    syntax.flag("--wait", ignored_, "");
    syntax.flag("--progress", ignored_, "");
  }

  Result<> run(Context& context) override {
    context.view.stand_aside();
    pb::JobSpec spec = TRY(flags_.build());
    const std::uint64_t tasks = TRY(core::id_set_from(spec.ids())).size();
    TRY(ensure_server(context.dir));
    if (spec.task().terms().count() > 0 && !TRY(find_enclosing_cards(context)).empty()) {
      return fail(
          "this command already runs with cards, and would wait for itself; run the "
          "program directly, or use `towline submit`");
    }
    pass_on_environment(*spec.mutable_task(), has_background_run(context.dir));
    spec.set_token(raw(token_));
    TRY(resolve_last_job(context, spec));

    std::signal(SIGPIPE, SIG_IGN);
    context.loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [this](int signal) {
      if (std::exchange(interrupted_, signal) != 0) die_by(signal);
    });
    host::Keeper keeper = TRY(host::Keeper::start());
    keeper.bequeath(will_of_run(context.dir, token_));
    const JobId job = TRY(context.client().submit({std::move(spec)})).job;
    const auto status = follow(context, job, tasks);
    keeper.dismiss();

    if (interrupted_ != 0) die_by(interrupted_);
    if (!status) return std::unexpected(status.error());
    if (status->counts().finished() != tasks) context.exit_status = TRY(conclude(context, job));
    return {};
  }

 private:
  Result<pb::Reply::Status> follow(Context& context, JobId job, std::uint64_t tasks) {
    Follower follower{context.loop, context.client(), tasks, context.console.has_colors()};
    auto status = follower.follow(job, [&] { return interrupted_ == 0; });
    Result<> canceled;
    if (status && interrupted_ != 0) {
      // What a task says as it is stopped, such as a traceback, is often the point.
      canceled = context.client().cancel(token_, "interrupted");
      const Instant give_up_at = io::instant() + kLastWordsTimeout;
      if (canceled) status = follower.follow(job, [&] { return io::instant() < give_up_at; });
    } else if (status && follower.write_error() != 0) {
      canceled = context.client().cancel(token_, "its output could not be written");
    }
    follower.finish();

    const int write_error = follower.write_error();
    if (!canceled) {
      say(fmt::format("towline: job {} could not be canceled: {}", raw(job),
                      canceled.error().message));
    } else if (interrupted_ != 0) {
      say(fmt::format("towline: job {} was canceled", raw(job)));
    }
    if (write_error == EPIPE) interrupted_ = SIGPIPE;
    if (write_error != 0) {
      return fail("cannot write the tasks' output: {}", io::error_text(write_error));
    }
    return status;
  }

  JobFlags flags_{JobFlags::Style::terminal};
  Token token_ = make_token();
  bool ignored_ = false;
  int interrupted_ = 0;  // The signal.
};

}  // namespace

void add_run_command(Commands& commands) {
  add<Run>(commands, "run",
           "Run a command, or an array of them, with the output here; needs no server",
           "run --each-line files.txt -- gzip -9 '%{ENTRY}'");
}

}  // namespace towline::app
