// --output-mode=cli: tables for people, which some programs parse too.
#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/view.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_tables.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using std::to_string;

constexpr std::size_t kErrorBytesInList = 16;
constexpr std::size_t kErrorBytesInRecord = 237;
constexpr std::uint64_t kFailuresShown = 5;

Table job_record(const pb::JobInfo& job, const Hostnames& hosts) {
  const pb::TaskSpec& task = job.task();
  const IdSet ids = core::id_set_from(job.ids()).value_or(IdSet{});
  Table table;
  table.field("ID", to_string(job.id()));
  table.field("Name", job.name());
  table.field("State", cells::job_state(job.counts()));
  table.field("Cancel Reason", job.cancel_reason());
  table.field("Session", "closed");
  table.field("Tasks", ids.empty() ? "0" : fmt::format("{}; Ids: {}", ids.size(), ids.to_string()));
  table.field("Workers", cells::workers(job, hosts));
  table.field("Resources", cells::request(task));
  table.field("Pin", "none");
  table.field("Priority", to_string(task.priority()));
  table.field("Command", cells::command(task));
  table.field("Stdout", cells::sink(task.out()));
  table.field("Stderr", cells::sink(task.err()));
  table.field("Environment", cells::environment(task));
  table.field("Working directory", task.cwd());
  table.field("Task time limit", cells::duration_or_none(task.time_limit()));
  table.field("Crash limit", cells::crash_limit(task));
  table.field("Submission date", cells::utc_date(job.submitted_at()));
  table.field("Submission directory", task.submit_dir());
  table.field("Makespan", cells::makespan(job.submitted_at(), job.ended_at()));
  if (!job.waits_for().empty()) table.field("Waiting because", job.waits_for());
  return table;
}

Table task_record(const JobReport& job, const pb::TaskInfo& task, const Hostnames& hosts,
                  const Text& error) {
  const pb::TaskSpec& spec = job.info.task();
  const auto paths = paths_of(job, task);
  Table table;
  table.field("Task ID", to_string(task.id()));
  table.field("State", colored(task.state()));
  table.field("Command", cells::command(spec));
  table.field("Environment", cells::environment(spec));
  table.field("Worker", cells::worker(task, hosts));
  table.field("Start", cells::local_date(task.started_at()));
  table.field("End", paths ? cells::local_date(task.ended_at()) : "");
  table.field("Makespan", cells::makespan(task.started_at(), task.ended_at()));
  table.field("Workdir", paths ? paths->cwd : "");
  table.field("Stdout", paths ? cells::sink(paths->out) : "");
  table.field("Stderr", paths ? cells::sink(paths->err) : "");
  table.field("Time limit", cells::duration_or_none(spec.time_limit()));
  table.field("Resources", cells::request(spec));
  table.field("Priority", to_string(spec.priority()));
  table.field("Pin", "none");
  table.field("Task dir", "no");
  table.field("Crash limit", cells::crash_limit(spec));
  table.field("Dependencies", "");
  table.field("Error", error);
  table.field("Instance", to_string(task.instance()));
  return table;
}

class TableView : public View {
 public:
  explicit TableView(Console& console) : console_(console) {}

  void server(const pb::ServerInfo& info, const std::optional<std::string>& directory) override {
    Table table;
    if (directory) table.field("Server directory", *directory);
    table.field("Server UID", info.uid());
    table.field("Client host", info.client_host());
    table.field("Client port", to_string(info.client_port()));
    table.field("Worker host", info.worker_host());
    table.field("Worker port", to_string(info.worker_port()));
    table.field("Version", info.version());
    table.field("Pid", to_string(info.pid()));
    table.field("Start date", cells::utc_date(info.started_at()));
    table.field("Journal path", info.journal_path());
    if (!info.journal_trouble().empty()) {
      table.field("Trouble", {info.journal_trouble(), Color::red});
    }
    table.print(console_);
  }

  // Other programs match this line, word for word.
  void submitted(JobId job) override {
    console_.line(fmt::format("Job submitted successfully, job ID: {}", raw(job)));
  }

  void job_list(std::span<const pb::JobInfo> jobs, std::size_t hidden, bool verbose) override {
    std::vector<std::string_view> headings{">ID", "Name", "State", "Tasks"};
    if (verbose) headings.emplace_back("Cancel Reason");
    Table table{headings};
    for (const pb::JobInfo& job : jobs) {
      std::vector<Text> row{to_string(job.id()), cells::short_name(job.name()),
                            colored(core::job_state(job.counts())),
                            to_string(core::total(job.counts()))};
      if (verbose) row.emplace_back(job.cancel_reason());
      table.add(row);
    }
    table.print(console_);
    if (hidden > 0) {
      console_.line(
          fmt::format("{} in all; --all shows every one.", counted(jobs.size() + hidden, "job")));
    }
  }

  Result<> job_info(Jobs jobs, const Hostnames& hosts) override {
    for (const JobReport& job : jobs) {
      job_record(job.info, hosts).print(console_);
      if (job.info.counts().failed() > 0) TRY(first_failures(job, hosts));
    }
    return {};
  }

  Result<> task_list(Jobs jobs, const Hostnames& hosts, bool verbose) override {
    const std::ptrdiff_t skipped = jobs.size() == 1 ? 1 : 0;
    const std::vector<std::string_view> headings{">Job ID", ">Task ID", "State",
                                                 "Worker",  "Makespan", "Error"};
    Table table{{headings.begin() + skipped, headings.end()}};
    for (const JobReport& job : jobs) {
      TRY(job.for_each_task([&](const pb::TaskInfo& task) {
        const std::vector<Text> row{to_string(job.info.id()),
                                    to_string(task.id()),
                                    colored(task.state()),
                                    cells::worker(task, hosts),
                                    cells::makespan(task.started_at(), task.ended_at()),
                                    error_of(task, verbose ? SIZE_MAX : kErrorBytesInList)};
        table.add({row.begin() + skipped, row.end()});
        return Result<>{};
      }));
    }
    table.print(console_);
    return {};
  }

  Result<> task_info(Jobs jobs, const Hostnames& hosts, bool verbose) override {
    for (const JobReport& job : jobs) {
      TRY(job.for_each_task([&](const pb::TaskInfo& task) {
        task_record(job, task, hosts, error_of(task, verbose ? SIZE_MAX : kErrorBytesInRecord))
            .print(console_);
        return Result<>{};
      }));
    }
    return {};
  }

  void worker_list(Workers workers) override { print_worker_list(console_, workers); }

  void worker_info(Workers workers, bool with_load) override {
    print_worker_records(console_, workers, with_load);
  }

  void hardware(const pb::Hardware& hardware) override { print_hardware(console_, hardware); }

  void stream_summary(const std::string& path, const core::StreamSummary& summary) override {
    print_stream_summary(console_, path, summary);
  }

  void finish() override {
    std::ignore = console_.flush();
    if (has_cut_an_error_) io::log(Level::info, "Some errors are cut short; -v shows them in full");
  }

 private:
  Text error_of(const pb::TaskInfo& task, std::size_t most_bytes) {
    const std::string error = task.state() == pb::FAILED ? core::explain(task.failure()) : "";
    if (error.size() <= most_bytes) return error;
    has_cut_an_error_ = true;
    return fmt::format("{}...", head(error, most_bytes));
  }

  Result<> first_failures(const JobReport& job, const Hostnames& hosts) {
    Table table{{">Task ID", "Worker", "Error"}};
    std::uint64_t seen = 0;
    TRY(job.for_each_failed_task([&](const pb::TaskInfo& task) {
      if (++seen <= kFailuresShown) {
        table.add({to_string(task.id()), cells::worker(task, hosts), error_of(task, SIZE_MAX)});
      }
      return Result<>{};
    }));
    table.print(console_);
    console_.line(fmt::format("{} failed.", counted(seen, "task")));
    return {};
  }

  Console& console_;
  bool has_cut_an_error_ = false;
};

}  // namespace

std::unique_ptr<View> make_table_view(Console& console) {
  return std::make_unique<TableView>(console);
}

}  // namespace towline::app
