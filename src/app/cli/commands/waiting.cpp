#include "app/cli/commands/waiting.hpp"

#include <unistd.h>

#include "app/cli/program.hpp"
#include "app/cli/views/wording.hpp"
#include "base/text.hpp"
#include "core/model/summaries.hpp"
#include "io/background.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kMostPendingNotices = 100'000;

Text progress_line(const pb::Reply::Status& status) {
  const pb::TaskCounts& counts = status.counts();
  Text line = fmt::format(" {}/{} jobs, {}/{} tasks", status.ended_jobs(), status.jobs(),
                          core::total(counts) - core::unfinished(counts), core::total(counts));
  for (const pb::TaskState state :
       {pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED, pb::ABORTED}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) line += Text{fmt::format(" {} ", count)} + colored(state);
  }
  // A line that wraps cannot be drawn over.
  const std::size_t columns = io::terminal_columns(STDOUT_FILENO).value_or(SIZE_MAX);
  const std::string plain = without_colors(line.colored());
  if (columns < plain.size() + 8) return plain.substr(1, columns - 1);
  return progress_bar(counts, std::min<std::size_t>(columns - plain.size() - 3, 40)) + line;
}

// Runs a command for each notice, in order and on a thread, so that the link stays alive.
class Notifier {
 public:
  Notifier(io::EventLoop& loop, std::vector<std::string> command)
      : loop_(loop), command_(std::move(command)), runner_(loop) {}

  void notify(const pb::Notice& notice) {
    if (pending_ == kMostPendingNotices) {
      ++dropped_;
      return;
    }
    std::vector<std::string> args = command_;
    args.push_back(notice.message());
    std::vector<std::string> variables;
    for (const char* prefix : {"HQ", "TOWLINE"}) {
      variables.push_back(fmt::format("{}_JOB_ID={}", prefix, notice.attempt().job()));
      variables.push_back(fmt::format("{}_TASK_ID={}", prefix, notice.attempt().task()));
      variables.push_back(fmt::format("{}_WORKER_ID={}", prefix, notice.worker()));
    }
    ++pending_;
    runner_.run([args, variables] { return run_program(args, variables); },
                [this](const Result<>& ran) {
                  if (!ran) io::log(Level::warn, "--on-notify: {}", ran.error().message);
                  --pending_;
                });
  }

  void finish() {
    while (pending_ > 0) loop_.wait(std::nullopt);
    if (dropped_ == 0) return;
    io::log(Level::warn, "--on-notify fell behind by its limit of {}, and missed {}",
            kMostPendingNotices, counted(dropped_, "message"));
  }

 private:
  io::EventLoop& loop_;
  std::vector<std::string> command_;
  io::Background runner_;
  std::size_t pending_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace

Result<pb::Reply::Status> wait_for(Context& context, const std::vector<JobId>& jobs,
                                   const Waiting& how) {
  Notifier notifier{context.loop, how.on_notify};
  Watcher watcher{.without_close = how.without_close};
  if (!how.on_notify.empty()) {
    watcher.on_notice = [&](const pb::Notice& notice) { notifier.notify(notice); };
  }
  if (how.shows_progress) {
    watcher.on_status = [&](const pb::Reply::Status& status) {
      context.console.write("\r\x1b[2K");
      context.console.write_colored(progress_line(status).colored());
      std::ignore = context.console.flush();
    };
  }
  auto status = context.client().watch(jobs, watcher);
  if (how.shows_progress) context.console.line("");
  notifier.finish();
  return status;
}

}  // namespace towline::app
