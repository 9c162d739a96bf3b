// towline job ...
#include <fcntl.h>

#include "app/cli/commands/lookup.hpp"
#include "base/text.hpp"
#include "core/model/summaries.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr const char* kJobsHelp = "Ids like 3 or 1-5,9, or `last`, or `all`";

bool is_unfinished(const pb::JobInfo& job) { return core::unfinished(job.counts()) > 0; }

std::vector<JobId> ids_of(const std::vector<pb::JobInfo>& jobs) {
  std::vector<JobId> ids;
  ids.reserve(jobs.size());
  for (const pb::JobInfo& job : jobs) ids.push_back(JobId{job.id()});
  return ids;
}

class List : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.flag("--all", all_, "Also the jobs that have ended");
    syntax
        .option("--filter", "STATES", states_, parse_states,
                "Only the jobs in these states [waiting,running]")
        .excludes("--all");
    syntax.flag("--verbose", verbose_, "Also why jobs were canceled");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, select_all()));
    const std::size_t hidden = std::erase_if(jobs, [&](const pb::JobInfo& job) {
      return !all_ && !states_.contains(core::job_state(job.counts()));
    });
    context.view.job_list(jobs, hidden, verbose_);
    return {};
  }

 private:
  bool all_ = false;
  States states_{pb::WAITING, pb::RUNNING};
  bool verbose_ = false;
};

class OnJobs : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOBS", jobs_, parse_selector, kJobsHelp);
  }

 protected:
  pb::Selector jobs_;
};

class Info : public OnJobs {
 public:
  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, jobs_));
    return context.view.job_info(reports, TRY(find_hostnames(context)));
  }
};

class Wait : public OnJobs {
 public:
  Result<> run(Context& context) override {
    const JobList list = TRY(context.client().list_jobs(jobs_, false));
    TRY(context.client().watch(ids_of(list.jobs), {}));
    return {};
  }
};

class Cancel : public OnJobs {
 public:
  void declare(Syntax& syntax) override {
    OnJobs::declare(syntax);
    syntax.option("--reason", "TEXT", reason_, parse_text,
                  "Shown by `job info`; at most 200 bytes");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, jobs_));
    if (jobs_.kind() == pb::Selector::ALL) {
      std::erase_if(jobs, std::not_fn(is_unfinished));
      if (jobs.empty()) io::log(Level::info, "There is nothing to cancel");
    }
    const auto canceled = TRY(context.client().cancel(ids_of(jobs), reason_));
    for (std::size_t at = 0; at < jobs.size(); ++at) {
      if (canceled[at] == 0) {
        io::log(Level::error, "Job {} has already ended", jobs[at].id());
      } else {
        io::log(Level::info, "Job {} canceled, with {}", jobs[at].id(),
                counted(canceled[at], "unfinished task"));
      }
    }
    return {};
  }

 private:
  std::string reason_;
};

class Forget : public OnJobs {
 public:
  void declare(Syntax& syntax) override {
    OnJobs::declare(syntax);
    syntax.option("--filter", "STATES", states_, parse_states,
                  "Only the jobs in these states [finished,failed,canceled]");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, jobs_));
    const std::size_t selected = jobs.size();
    std::erase_if(jobs, [&](const pb::JobInfo& job) {
      return !states_.contains(core::job_state(job.counts()));
    });
    const auto counts = TRY(context.client().forget(ids_of(jobs)));
    const auto forgotten = static_cast<std::size_t>(std::ranges::count(counts, 1));
    io::log(Level::info, "{} forgotten, {} kept", counted(forgotten, "job"), selected - forgotten);
    return {};
  }

 private:
  States states_{pb::FINISHED, pb::FAILED, pb::CANCELED};
};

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
    const pb::Sink::Kind kind = (is_stderr_ ? job.info.task().err() : job.info.task().out()).kind();
    if (kind != pb::Sink::FILE) {
      io::log(Level::warn, "Job {} kept no such output: it {}", job.info.id(),
              kind == pb::Sink::RELAY ? "went to the terminal of `towline run`" : "was discarded");
      return {};
    }
    std::uint64_t unstarted = 0;
    TRY(job.for_each_task([&](const pb::TaskInfo& task) {
      const auto paths = paths_of(job, task);
      if (!paths) ++unstarted;
      if (paths && with_headers_) {
        console.line(fmt::format("# Job {}, task {}", job.info.id(), task.id()));
      }
      const Result<> copied =
          paths ? copy((is_stderr_ ? paths->err : paths->out).path(), console) : Result<>{};
      if (!copied) {
        io::log(Level::warn, "Job {}, task {}: {}", job.info.id(), task.id(),
                copied.error().message);
      }
      return console.flush();
    }));
    if (unstarted > 0) {
      io::log(Level::warn, "Job {} has {} that never started", job.info.id(),
              counted(unstarted, "task"));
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

void add_job_commands(Commands& commands) {
  commands.push_back({"job", "List, inspect, await and cancel jobs"});
  add<List>(commands, "job list", "List the jobs that have not ended", "job list --all");
  add<Info>(commands, "job info", "Show jobs in detail", "job info last");
  add<Wait>(commands, "job wait", "Return when the jobs have ended", "job wait all");
  add<Cancel>(commands, "job cancel", "Stop the jobs' tasks and drop those that wait",
              "job cancel 3-5 --reason 'wrong input'");
  add<Cat>(commands, "job cat", "Print the output files of tasks",
           "job cat last stderr --task-status failed");
  add<Forget>(commands, "job forget", "Drop ended jobs from memory and from the journal",
              "job forget all --filter finished");
  add_submit_command(commands, "job submit");
}

}  // namespace towline::app
