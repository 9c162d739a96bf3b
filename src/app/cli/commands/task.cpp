// towline task ...
#include "app/cli/commands/lookup.hpp"

namespace towline::app {
namespace {

class List : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOBS", jobs_, parse_last_or_ids, "Ids like 3 or 1-5,9, or `last`");
    filter_.declare(syntax);
    syntax.flag("-v", verbose_, "Show errors in full");
  }

  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, jobs_, filter_));
    return context.view.task_list(reports, TRY(find_hostnames(context)), verbose_);
  }

 private:
  pb::Selector jobs_;
  TaskFilter filter_;
  bool verbose_ = false;
};

class Info : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("JOB", job_, parse_last_or_id, "An id, or `last`");
    syntax.argument("TASKS", tasks_, IdSet::parse, "Ids like 3 or 1-5,9");
    syntax.flag("-v", verbose_, "Show errors in full");
  }

  Result<> run(Context& context) override {
    const auto reports = TRY(find_reports(context, job_, {.ids = tasks_}));
    for (const JobReport& job : reports) {
      IdSet found;
      TRY(job.for_each_task([&](const pb::TaskInfo& task) {
        found.append(task.id());
        return Result<>{};
      }));
      log_missing("task", select_ids(tasks_), found);
    }
    return context.view.task_info(reports, TRY(find_hostnames(context)), verbose_);
  }

 private:
  pb::Selector job_;
  IdSet tasks_;
  bool verbose_ = false;
};

}  // namespace

void add_task_commands(Commands& commands) {
  commands.push_back({"task", "List and inspect the tasks of jobs"});
  add<List>(commands, "task list", "List the tasks of jobs",
            "task list last --task-status failed -v");
  add<Info>(commands, "task info", "Show tasks in detail", "task info last 7");
}

}  // namespace towline::app
