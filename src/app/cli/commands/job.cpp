// towline job ...
#include <algorithm>

#include "app/cli/commands/lookup.hpp"
#include "app/cli/commands/waiting.hpp"
#include "app/cli/input/gate_flags.hpp"
#include "base/text.hpp"
#include "core/client/job_stats.hpp"
#include "core/model/spec.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr int kNotAllFinished = 3;

bool is_unfinished(const pb::JobInfo& job) { return core::unfinished(job.counts()) > 0; }

pb::TaskState state_of(const pb::JobInfo& job) {
  return core::job_state(job.counts(), job.is_open());
}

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
                "Only the jobs in these states [waiting, running and open jobs]")
        .excludes("--all");
    syntax.flag("--verbose", verbose_, "Also why jobs were canceled");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, select_all()));
    const std::size_t hidden = std::erase_if(jobs, [&](const pb::JobInfo& job) {
      return states_ ? !states_->contains(state_of(job)) : !all_ && !is_under_way(job);
    });
    context.view.job_list(jobs, hidden, verbose_);
    return {};
  }

 private:
  bool all_ = false;
  std::optional<States> states_;
  bool verbose_ = false;
};

class Summary : public Command {
 public:
  Result<> run(Context& context) override {
    const auto jobs = TRY(find_jobs(context, select_all()));
    View::JobsByState counts;
    for (const pb::TaskState state : {pb::RUNNING, pb::WAITING, pb::FINISHED, pb::FAILED,
                                      pb::ABORTED, pb::CANCELED, pb::OPENED}) {
      counts.emplace_back(state, std::ranges::count(jobs, state, state_of));
    }
    context.view.job_summary(counts);
    return {};
  }
};

class Open : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--name", "NAME", name_, parse_text, "The job's name [job]");
    syntax.option("--max-fails", "N", max_fails_, parse_count,
                  "Abort the other tasks once more than this many have failed");
    gate_.declare_max_running(syntax);
  }

  Result<> run(Context& context) override {
    pb::JobSpec spec;
    spec.set_opens(true);
    spec.set_name(name_);
    if (max_fails_) spec.set_max_fails(*max_fails_);
    gate_.apply_to(spec);
    TRY(core::validate(spec));
    context.view.opened(TRY(context.client().submit({std::move(spec)})).job);
    return {};
  }

 private:
  std::string name_ = "job";
  std::optional<std::uint32_t> max_fails_;
  GateFlags gate_;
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
    return with_hostnames(
        context, [&](const Hostnames& hosts) { return context.view.job_info(reports, hosts); });
  }
};

class Stats : public OnJobs {
 public:
  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, jobs_, {}, IfMissing::fail));
    std::vector<core::JobStats> all;
    for (const JobReport& job : reports) {
      core::JobStats& stats = all.emplace_back(core::JobStats{job.info});
      TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) {
        stats.add(task, spec);
        return Result<>{};
      }));
      stats.sort();
    }
    context.view.job_stats(all);
    return {};
  }
};

class TaskIds : public OnJobs {
 public:
  void declare(Syntax& syntax) override {
    OnJobs::declare(syntax);
    syntax.option("--filter", "STATES", filter_.states, parse_states,
                  "Only the tasks in these states: failed,aborted");
  }

  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, jobs_, filter_, IfMissing::fail));
    std::map<JobId, IdSet> by_job;
    for (const JobReport& job : reports) by_job[JobId{job.info.id()}] = TRY(task_ids_of(job));
    context.view.task_ids(by_job);
    return {};
  }

 private:
  TaskFilter filter_;
};

class Wait : public OnJobs {
 public:
  void declare(Syntax& syntax) override {
    OnJobs::declare(syntax);
    syntax.flag("--without-close", waiting_.without_close,
                "Wait for an open job's tasks, but not for it to be closed");
    syntax.flag("--check", checks_, "Exit with 3 unless all their tasks have finished");
  }

  Result<> run(Context& context) override {
    const JobList list = TRY(context.client().list_jobs(jobs_, false));
    TRY(wait_for(context, ids_of(list.jobs), waiting_));
    return check(context, list.jobs);
  }

 protected:
  // By now `last` and `all` may mean other jobs than those that were awaited.
  Result<> check(Context& context, const std::vector<pb::JobInfo>& awaited) const {
    if (!checks_) return {};
    IdSet ids;
    for (const pb::JobInfo& job : awaited) ids.append(job.id());
    const bool is_relative =
        jobs_.kind() == pb::Selector::ALL || (jobs_.kind() == pb::Selector::LAST && !ids.empty());
    const auto jobs =
        TRY(find_jobs(context, is_relative ? select_ids(ids) : jobs_, IfMissing::fail));
    for (const pb::JobInfo& job : jobs) {
      const std::uint64_t tasks = core::total(job.counts());
      if (job.counts().finished() == tasks) continue;
      io::log(Level::error, "Job {0} has finished {1} of {2}; see `towline job stats {0}`",
              job.id(), job.counts().finished(), counted(tasks, "task"));
      context.exit_status = kNotAllFinished;
    }
    return {};
  }

  Waiting waiting_;

 private:
  bool checks_ = false;
};

class Progress : public Wait {
 public:
  Result<> run(Context& context) override {
    const auto selected = TRY(find_jobs(context, jobs_));
    if (std::ranges::none_of(selected, is_unfinished)) {
      io::log(Level::warn, "There is no task to wait for");
      return check(context, selected);
    }
    auto jobs = selected;
    std::erase_if(jobs,
                  [](const pb::JobInfo& job) { return job.is_open() && !is_unfinished(job); });
    waiting_.shows_progress = true;
    TRY(wait_for(context, ids_of(jobs), waiting_));
    return check(context, selected);
  }
};

class Close : public OnJobs {
 public:
  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, jobs_));
    if (jobs_.kind() == pb::Selector::ALL) {
      std::erase_if(jobs, std::not_fn(&pb::JobInfo::is_open));
      if (jobs.empty()) io::log(Level::info, "There is no open job");
    }
    TRY(context.client().close(ids_of(jobs)));
    for (const pb::JobInfo& job : jobs) {
      if (job.is_open()) {
        io::log(Level::info, "Job {} closed", job.id());
      } else {
        io::log(Level::error, "Job {} is already closed", job.id());
      }
    }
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
        io::log(Level::error, "Job {} has {}", jobs[at].id(),
                jobs[at].is_open() ? "no task to cancel" : "already ended");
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
                  "Only the jobs in these states [finished,failed,aborted,canceled]");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, jobs_));
    const std::size_t selected = jobs.size();
    std::erase_if(jobs, [&](const pb::JobInfo& job) {
      return job.is_open() || !states_.contains(state_of(job));
    });
    const auto counts = TRY(context.client().forget(ids_of(jobs)));
    const auto forgotten = static_cast<std::size_t>(std::ranges::count(counts, 1));
    io::log(Level::info, "{} forgotten, {} kept", counted(forgotten, "job"), selected - forgotten);
    return {};
  }

 private:
  States states_{pb::FINISHED, pb::FAILED, pb::ABORTED, pb::CANCELED};
};

}  // namespace

void add_job_commands(Commands& commands) {
  commands.push_back({"job", "List, inspect, await, steer and cancel jobs"});
  add<List>(commands, "job list", "List the jobs that have not ended", "job list --all");
  add<Summary>(commands, "job summary", "Count the jobs in each state", "job summary");
  add<Info>(commands, "job info", "Show jobs in detail", "job info last");
  add<Stats>(commands, "job stats", "Show what tasks have used, and why they failed",
             "job stats last");
  add<TaskIds>(commands, "job task-ids", "Print task ids, in the form that --array takes",
               "job task-ids last --filter failed");
  add<Wait>(commands, "job wait", "Return when the jobs have ended", "job wait all");
  add<Progress>(commands, "job progress", "Wait, with a progress bar", "job progress last");
  add<Cancel>(commands, "job cancel", "Stop the jobs' tasks and drop those that wait",
              "job cancel 3-5 --reason 'wrong input'");
  add_steering_commands(commands);
  add_cat_command(commands);
  add<Forget>(commands, "job forget", "Drop ended jobs from memory and from the journal",
              "job forget all --filter finished");
  add_submit_command(commands, "job submit");
  add_submit_file_command(commands);
  add<Open>(commands, "job open", "Make a job that `submit --job` can add tasks to",
            "job open --name sweep");
  add<Close>(commands, "job close", "Let open jobs end with their last task", "job close last");
}

}  // namespace towline::app
