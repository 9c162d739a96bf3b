// --output-mode=cli: tables for people, which some programs parse too.
#include <algorithm>

#include "app/cli/views/alloc_tables.hpp"
#include "app/cli/views/diagnosis_tables.hpp"
#include "app/cli/views/job_tables.hpp"
#include "app/cli/views/lease_tables.hpp"
#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/view.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_tables.hpp"
#include "base/text.hpp"
#include "core/client/job_stats.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using std::to_string;

constexpr std::size_t kErrorBytesInList = 16;
constexpr std::size_t kErrorBytesInRecord = 237;
constexpr std::uint64_t kFailuresShown = 5;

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

  void opened(JobId job) override { console_.line(fmt::format("Job {} is open.", raw(job))); }

  void job_summary(const JobsByState& jobs) override {
    Table table{{"Status", ">Count"}};
    for (const auto& [state, count] : jobs) {
      if (state != pb::OPENED) table.add({colored(state), to_string(count)});
    }
    table.print(console_);
  }

  void job_list(std::span<const pb::JobInfo> jobs, std::size_t hidden, bool verbose) override {
    std::vector<std::string_view> headings{">ID", "Name", "State", "Tasks"};
    if (verbose) headings.emplace_back("Cancel Reason");
    Table table{headings};
    for (const pb::JobInfo& job : jobs) {
      std::vector<Text> row{(job.is_open() ? "*" : "") + to_string(job.id()),
                            cells::short_name(job.name()),
                            colored(core::job_state(job.counts(), job.is_open())),
                            to_string(core::total(job.counts()))};
      if (verbose) row.emplace_back(job.cancel_reason());
      table.add(row);
    }
    table.print(console_);
    if (std::ranges::any_of(jobs, &pb::JobInfo::is_open)) console_.line("* marks an open job.");
    if (hidden > 0) {
      console_.line(
          fmt::format("{} in all; --all shows every one.", counted(jobs.size() + hidden, "job")));
    }
  }

  Result<> job_info(Jobs jobs, const Hostnames& hosts) override {
    for (const JobReport& job : jobs) {
      TRY(job_record(job, hosts)).print(console_);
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
      TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& /*spec*/) {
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
      TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) {
        task_record(job, task, spec, hosts,
                    error_of(task, verbose ? SIZE_MAX : kErrorBytesInRecord))
            .print(console_);
        return Result<>{};
      }));
    }
    return {};
  }

  void task_ids(const std::map<JobId, IdSet>& by_job) override {
    for (const auto& [job, ids] : by_job) {
      console_.line((by_job.size() == 1 ? "" : fmt::format("{}: ", raw(job))) + ids.to_string());
    }
  }

  void task_explain(const core::Explanation& explanation) override {
    print_explanation(console_, explanation);
  }

  void preview(const core::Preview& preview) override { print_preview(console_, preview); }

  void job_stats(const std::vector<core::JobStats>& jobs) override {
    for (const core::JobStats& stats : jobs) print_stats(console_, stats);
  }

  void reasons(std::span<const pb::Reply::Reasons> answers) override {
    if (answers.empty()) console_.line("No task waits.");
    for (const pb::Reply::Reasons& answer : answers) print_reasons(console_, answer);
  }

  void worker_list(Workers workers) override { print_worker_list(console_, workers); }

  void worker_info(Workers workers, bool with_load) override {
    print_worker_records(console_, workers, with_load);
  }

  void queue_list(Queues queues) override { print_queue_list(queues, console_); }

  void queue_info(const pb::QueueInfo& queue, Allocations allocations) override {
    print_queue_info(queue, allocations, console_);
  }

  void node_groups(const pb::FleetReply& status) override { print_node_groups(status, console_); }

  void lease_list(const pb::LeaseReply& reply) override { print_lease_list(reply, console_); }
  void lease_info(const pb::LeaseInfo& lease) override { print_lease(lease, console_); }
  void cards(const pb::LeaseReply& reply) override { print_cards(reply, console_); }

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
    TRY(job.for_each_failed_task([&](const pb::TaskInfo& task, const pb::TaskSpec& /*spec*/) {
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
