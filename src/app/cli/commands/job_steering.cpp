// towline job hold, release, edit, retry and signal
#include "app/cli/commands/lookup.hpp"
#include "app/cli/input/requests.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using Steer = pb::Request::Steer;

class Steering : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOBS", jobs_, parse_selector, kJobsHelp);
  }

  // A job that refuses does not keep the others from being steered.
  Result<> run(Context& context) override {
    TRY(prepare());
    auto jobs = TRY(find_jobs(context, jobs_, IfMissing::fail));
    if (jobs_.kind() == pb::Selector::ALL) {
      std::erase_if(jobs, [&](const pb::JobInfo& job) { return !is_among_all(job); });
      if (jobs.empty()) io::log(Level::info, "There is no job for which that would do anything");
    }
    std::map<JobId, std::uint64_t> affected;
    for (const pb::JobInfo& job : jobs) {
      order_.set_id(job.id());
      order_.set_rounds(job.rounds());
      const Result<std::uint64_t> tasks = context.client().steer(order_);
      if (tasks) {
        affected[JobId{job.id()}] = *tasks;
        io::log(Level::info, "Job {} {}", job.id(), tell(job, *tasks));
        continue;
      }
      if (jobs.size() == 1 || context.client().outage()) return std::unexpected(tasks.error());
      io::log(Level::error, "{}", tasks.error().message);
      context.exit_status = 1;
    }
    context.view.steered(affected);
    return {};
  }

 protected:
  explicit Steering(Steer::Verb verb) { order_.set_verb(verb); }

  virtual Result<> prepare() { return {}; }
  [[nodiscard]] virtual bool is_among_all(const pb::JobInfo& job) const {
    return is_under_way(job);
  }
  // `job` is as it was before.
  [[nodiscard]] virtual std::string tell(const pb::JobInfo& job, std::uint64_t tasks) const = 0;

  Steer order_;

 private:
  pb::Selector jobs_;
};

class HoldJobs : public Steering {
 public:
  HoldJobs() : Steering(Steer::HOLD) {}

 private:
  [[nodiscard]] std::string tell(const pb::JobInfo& job, std::uint64_t tasks) const override {
    if (!is_under_way(job)) return "has already ended";
    return fmt::format("is held, with {}; what runs goes on", counted(tasks, "waiting task"));
  }
};

class ReleaseJobs : public Steering {
 public:
  ReleaseJobs() : Steering(Steer::RELEASE) {}

 private:
  [[nodiscard]] bool is_among_all(const pb::JobInfo& job) const override {
    return is_under_way(job) && job.gate().is_held();
  }

  [[nodiscard]] std::string tell(const pb::JobInfo& job, std::uint64_t tasks) const override {
    if (!is_under_way(job)) return "has already ended";
    if (!job.gate().is_held()) return "was not held";
    return fmt::format("is released, with {}", counted(tasks, "waiting task"));
  }
};

class RetryJobs : public Steering {
 public:
  RetryJobs() : Steering(Steer::RETRY) {}

 private:
  [[nodiscard]] bool is_among_all(const pb::JobInfo& job) const override {
    const pb::TaskCounts& counts = job.counts();
    return core::unfinished(counts) == 0 && counts.failed() + counts.aborted() > 0;
  }

  [[nodiscard]] std::string tell(const pb::JobInfo& /*job*/, std::uint64_t tasks) const override {
    if (tasks == 0) return "has no failed or aborted task to run again";
    return fmt::format("runs {} again", counted(tasks, "task"));
  }
};

class SignalJobs : public Steering {
 public:
  SignalJobs() : Steering(Steer::SIGNAL) {}

  void declare(Syntax& syntax) override {
    Steering::declare(syntax);
    syntax.argument("SIGNAL", signal_, parse_signal, "A name like USR1, or a number");
    syntax.option("--tasks", "IDS", tasks_, IdSet::parse, "Only the tasks with these ids");
  }

 private:
  Result<> prepare() override {
    order_.set_signal(signal_);
    *order_.mutable_tasks() = tasks_ ? select_ids(*tasks_) : select_all();
    return {};
  }

  [[nodiscard]] std::string tell(const pb::JobInfo& /*job*/, std::uint64_t tasks) const override {
    return fmt::format("got {} in {}", signal_name(signal_), counted(tasks, "running task"));
  }

  std::uint32_t signal_ = 0;
  std::optional<IdSet> tasks_;
};

class EditJobs : public Steering {
 public:
  EditJobs() : Steering(Steer::EDIT) {}

  void declare(Syntax& syntax) override {
    Steering::declare(syntax);
    syntax.option("--priority", "N", priority_, parse_priority, "Higher starts first");
    syntax.option("--time-limit", "TIME", time_limit_, parse_duration, "90s, 1h30m, or 0 for none");
    syntax.option("--time-request", "TIME", time_request_, parse_duration,
                  "Start only on a worker that has this long to live");
    syntax.option("--cpus", "AMOUNT", cpus_, parse_cpu_need, "Cpus for each task");
    syntax.repeated("--resource", "NAME=AMOUNT", needs_, parse_named_need,
                    "Likewise for others; can be repeated");
    syntax.option("--mem", "SIZE", memory_, parse_size, "The memory of each task, or 0 for any");
    syntax.option("--max-running", "N", max_running_, parse_count,
                  "At most this many tasks at a time, or 0 for any number");
  }

 private:
  Result<> prepare() override {
    pb::Edit& edit = *order_.mutable_edit();
    if (priority_) edit.set_priority(*priority_);
    if (time_limit_) edit.set_time_limit(time_limit_->count());
    if (time_request_) edit.set_min_time(time_request_->count());
    if (cpus_) *edit.add_needs() = *cpus_;
    edit.mutable_needs()->Add(needs_.begin(), needs_.end());
    if (memory_) edit.set_memory(*memory_);
    if (max_running_) order_.set_max_running(*max_running_);
    if (edit.ByteSizeLong() > 0 || max_running_) return {};
    return fail(
        "say what to change, like --priority 5; `towline job edit --help` lists what can be");
  }

  [[nodiscard]] std::string tell(const pb::JobInfo& job, std::uint64_t tasks) const override {
    if (!is_under_way(job)) return "has ended; the change is for `towline job retry`";
    return fmt::format("is changed, for {} and for any that runs again",
                       counted(tasks, "waiting task"));
  }

  std::optional<std::int32_t> priority_;
  std::optional<Duration> time_limit_;
  std::optional<Duration> time_request_;
  std::optional<pb::Need> cpus_;
  std::vector<pb::Need> needs_;
  std::optional<std::uint64_t> memory_;
  std::optional<std::uint32_t> max_running_;
};

}  // namespace

void add_steering_commands(Commands& commands) {
  add<RetryJobs>(commands, "job retry", "Run the failed and aborted tasks of ended jobs again",
                 "job retry last");
  add<HoldJobs>(commands, "job hold", "Start no more of the jobs' tasks", "job hold 3-5");
  add<ReleaseJobs>(commands, "job release", "End a hold", "job release all");
  add<EditJobs>(commands, "job edit", "Change the tasks that have yet to start",
                "job edit last --priority 5 --mem 8G");
  add<SignalJobs>(commands, "job signal", "Send a signal to running tasks",
                  "job signal last USR1 --tasks 1-10");
}

}  // namespace towline::app
