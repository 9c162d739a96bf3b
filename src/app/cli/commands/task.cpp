// towline task ...
#include "app/cli/commands/lookup.hpp"
#include "core/client/explanation.hpp"
#include "core/model/messages.hpp"

namespace towline::app {
namespace {

class TaskList : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOBS", jobs_, parse_last_or_ids, "Ids like 3 or 1-5,9, or `last`");
    filter_.declare(syntax);
    syntax.flag("-v", verbose_, "Show errors in full");
  }

  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, jobs_, filter_));
    TRY(log_missing_tasks(context, reports, filter_.ids));
    return with_hostnames(context, [&](const Hostnames& hosts) {
      return context.view.task_list(reports, hosts, verbose_);
    });
  }

 private:
  pb::Selector jobs_;
  TaskFilter filter_;
  bool verbose_ = false;
};

class ShowTasks : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOB", job_, parse_last_or_id, "An id, or `last`");
    syntax.argument("TASKS", tasks_, IdSet::parse, "Ids like 3 or 1-5,9");
    syntax.flag("-v", verbose_, "Show errors in full");
  }

  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, job_, {.ids = tasks_}));
    TRY(log_missing_tasks(context, reports, tasks_));
    return with_hostnames(context, [&](const Hostnames& hosts) {
      return context.view.task_info(reports, hosts, verbose_);
    });
  }

 private:
  pb::Selector job_;
  IdSet tasks_;
  bool verbose_ = false;
};

// Whatever the workers, and besides its dependencies, which are told apart.
bool keeps_from_being_ready(const pb::Reason& reason) {
  const std::string& kind = reason.kind();
  return kind == "held" || kind == "after" || kind == "retry_delay" || kind == "window";
}

class Explain : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOB", job_, parse_last_or_id, "An id, or `last`");
    syntax.argument("TASK", task_, parse_count, "An id");
  }

  Result<> run(Context& context) override {
    const IdSet ids = TRY(IdSet::of({{task_, task_}}));
    const JobReport job = TRY(find_reports(context, job_, {.ids = ids}, IfMissing::fail)).at(0);
    const auto workers = TRY(context.client().list_present_workers());
    std::optional<core::Explanation> explanation;
    TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) {
      explanation = {JobId{job.info.id()}, task, core::check_workers(spec, workers)};
      return Result<>{};
    }));
    if (!explanation) return fail("job {} has no task {}", job.info.id(), task_);
    if (core::has_ended(explanation->task.state())) {
      return fail("task {0} has ended; see `towline task info {1} {0}`", task_, job.info.id());
    }
    // A server of an earlier release has no reasons, and the comparison stands without them.
    if (const auto answer = context.client().why(explanation->job, task_)) {
      for (const pb::Reason& reason : answer->reasons()) {
        if (keeps_from_being_ready(reason)) explanation->task.set_waits_for(reason.text());
      }
    }
    context.view.task_explain(*explanation);
    return {};
  }

 private:
  pb::Selector job_;
  std::uint32_t task_ = 0;
};

}  // namespace

void add_task_commands(Commands& commands) {
  commands.push_back({"task", "List and inspect the tasks of jobs"});
  add<TaskList>(commands, "task list", "List the tasks of jobs",
                "task list last --task-status failed -v");
  add<ShowTasks>(commands, "task info", "Show tasks in detail", "task info last 7");
  add<Explain>(commands, "task explain",
               "Show what a task waits for, and which workers could run it", "task explain last 7");
}

}  // namespace towline::app
