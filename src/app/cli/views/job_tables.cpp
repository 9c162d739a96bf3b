#include "app/cli/views/job_tables.hpp"

#include <fmt/ranges.h>

#include "app/cli/input/gate_flags.hpp"
#include "app/cli/views/policy_wording.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/wording.hpp"
#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/client/explanation.hpp"
#include "core/client/preview.hpp"

namespace towline::app {
namespace {

using std::to_string;

void add_array_fields(Table& table, const pb::TaskSpec& task) {
  table.field("Resources", cells::request(task));
  table.field("Pin", cells::pin(task));
  table.field("Priority", to_string(task.priority()));
  table.field("Command", cells::command(task));
  table.field("Stdout", cells::sink(task.out()));
  table.field("Stderr", cells::sink(task.err()));
  table.field("Environment", cells::environment(task));
  table.field("Working directory", task.cwd());
  table.field("Task time limit", cells::duration_or_none(task.time_limit()));
  table.field("Crash limit", cells::crash_limit(task));
}

void add_file_fields(Table& table, const pb::TaskSpec& task) {
  for (const auto& [label, paths] :
       {std::pair{"Inputs", &task.inputs()}, std::pair{"Outputs", &task.outputs()}}) {
    if (!paths->empty()) table.field(label, fmt::format("{}", fmt::join(*paths, "\n")));
  }
}

void add_if_any(Table& table, std::string_view label, const std::string& text) {
  if (!text.empty()) table.field(label, text);
}

std::string describe_usage(const pb::Usage& usage) {
  if (usage.peak_kib() == 0) return "";
  return fmt::format("{:.2f}s of cpu, {} at its peak", usage.cpu_seconds(),
                     core::format_memory(std::uint64_t{usage.peak_kib()} * limits::kKiB));
}

std::string earlier_attempts(const pb::Reruns& reruns) {
  std::vector<std::string> lines;
  for (const pb::PastAttempt& past : reruns.past()) {
    std::string line = fmt::format("{}: {}; {}; worker {}", past.instance(), name_of(past.sequel()),
                                   head(describe_ending(past), 100), past.worker());
    for (const std::string& part :
         {cells::makespan(past.started_at(), past.ended_at()), describe_usage(past.usage())}) {
      if (!part.empty()) line += "; " + part;
    }
    lines.push_back(std::move(line));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string awaited_jobs(const google::protobuf::RepeatedField<std::uint32_t>& jobs) {
  return jobs.size() == 1 && jobs.at(0) == kLastJob ? "last"
                                                    : fmt::format("{}", fmt::join(jobs, ","));
}

struct Comparison {
  std::string type;
  std::string provided;
  std::string requested;
};

Comparison compare(const core::Explanation::Time& time) {
  return {"time", time.left ? format_roughly(*time.left) : "unknown",
          format_duration(time.requested)};
}

Comparison compare(const core::Explanation::Nodes& nodes) {
  return {"nodes", fmt::format("group size {}", nodes.group_size),
          counted(nodes.requested, "node")};
}

Comparison compare(const core::Explanation::Resource& resource) {
  const pb::Need& need = resource.need;
  return {need.resource(), format_amount(resource.total),
          need.policy() == pb::Need::ALL ? "all" : format_amount(need.amount())};
}

Text runnable(const core::Explanation::Worker& worker) {
  const std::size_t count = worker.runnable_variants();
  if (count == 0) return {"No", Color::red};
  const std::size_t variants = worker.variants.size();
  return {variants == 1 ? "Yes" : fmt::format("Yes ({}/{})", count, variants), Color::green};
}

// A worker and a variant are named only in their first row.
void add_rows(Table& table, const core::Explanation::Worker& worker) {
  Text id = to_string(raw(worker.id));
  Text verdict = runnable(worker);
  for (std::size_t index = 0; index < worker.variants.size(); ++index) {
    Text variant = to_string(index);
    const auto add_row = [&](const auto& check) {
      const Comparison row = compare(check);
      table.add({std::exchange(id, {}), std::exchange(verdict, {}), std::exchange(variant, {}),
                 row.type, Text{row.provided, check.is_met() ? Color::green : Color::red},
                 row.requested});
    };
    for (const core::Explanation::Check& check : worker.variants[index]) std::visit(add_row, check);
  }
}

std::string readiness(const pb::TaskInfo& task) {
  if (!task.waits_for().empty()) return "waits, because " + printable(task.waits_for());
  if (task.state() == pb::RUNNING) return "is running";
  if (task.unfinished_deps() == 0) return "is ready to run";
  return fmt::format("is not ready to run: it waits for {} of the {} that it depends on",
                     task.unfinished_deps(),
                     counted(static_cast<std::uint64_t>(task.deps_size()), "task"));
}

}  // namespace

Result<Table> job_record(const JobReport& job, const Hostnames& hosts) {
  const pb::JobInfo& info = job.info;
  Table table;
  table.field("ID", to_string(info.id()));
  table.field("Name", info.name());
  table.field("State", cells::job_state(info));
  table.field("Cancel Reason", info.cancel_reason());
  table.field("Session", info.is_open() ? "open" : "closed");
  table.field("Tasks", cells::tasks(TRY(job.submits())));
  table.field("Workers", cells::workers(info, hosts));
  if (job.is_one_array()) add_array_fields(table, job.shown(info.task()));
  table.field("Submission date", cells::utc_date(info.submitted_at()));
  if (job.has_one_submit()) table.field("Submission directory", info.task().submit_dir());
  table.field("Makespan", cells::makespan(info.submitted_at(), info.ended_at()));
  if (info.has_max_fails()) table.field("Max fails", to_string(info.max_fails()));
  if (job.is_one_array()) {
    add_file_fields(table, info.task());
    add_if_any(table, "Policy", describe_policy(info.task()));
  }
  add_if_any(table, "Gate", describe_gate(info.gate()));
  if (!info.waits_for().empty()) table.field("Waiting because", info.waits_for());
  return table;
}

Table task_record(const JobReport& job, const pb::TaskInfo& task, const pb::TaskSpec& spec,
                  const Hostnames& hosts, const Text& error) {
  const auto paths = job.paths_of(task, spec);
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
  table.field("Pin", cells::pin(spec));
  table.field("Task dir", spec.task_dir() ? "yes" : "no");
  table.field("Crash limit", cells::crash_limit(spec));
  table.field("Dependencies", fmt::format("{}", fmt::join(task.deps(), ",")));
  table.field("Error", error);
  table.field("Instance", to_string(task.instance()));
  add_file_fields(table, spec);
  add_if_any(table, "Policy", describe_policy(spec));
  add_if_any(table, "Usage", describe_usage(task.usage()));
  add_if_any(table, "Earlier attempts", earlier_attempts(task.reruns()));
  if (!task.waits_for().empty()) table.field("Waiting because", task.waits_for());
  return table;
}

void print_preview(Console& console, const core::Preview& preview) {
  const pb::JobSpec& job = preview.job;
  Table table;
  table.field("Name", job.name());
  table.field("Tasks", to_string(preview.tasks));
  add_if_any(table, "After", awaited_jobs(job.after()));
  add_if_any(table, "After any", awaited_jobs(job.after_any()));
  if (job.max_running() > 0) table.field("Max running", to_string(job.max_running()));
  if (job.has_max_fails()) table.field("Max fails", to_string(job.max_fails()));
  if (!job.is_graph() && !preview.first_tasks.empty()) {
    const pb::TaskSpec& first = preview.first_tasks.front().spec;
    add_array_fields(table, first);
    add_file_fields(table, first);
    add_if_any(table, "Policy", describe_policy(first));
  }
  table.print(console);
  for (const core::Preview::Task& task : preview.first_tasks) {
    std::vector<std::string> words;
    for (const std::string& arg : shown_args(task.spec)) words.push_back(quoted_for_shell(arg));
    console.line(fmt::format("Task {}: {}", task.id, fmt::join(words, " ")));
  }
  const std::uint64_t others = preview.tasks - preview.first_tasks.size();
  if (others > 0) console.line(fmt::format("and {}", counted(others, "more task")));
  console.line("Nothing was submitted.");
}

void print_explanation(Console& console, const core::Explanation& explanation) {
  Table table{{">Worker Id", "Runnable", "Variant", "Type", "Provides", "Request"}};
  IdSet able;
  for (const core::Explanation::Worker& worker : explanation.workers) {
    if (worker.runnable_variants() > 0) able.append(raw(worker.id));
    add_rows(table, worker);
  }
  console.line(fmt::format("Task {}@{} {}.", raw(explanation.job), explanation.task.id(),
                           readiness(explanation.task)));
  console.line(fmt::format("It can run on {} of {}{}{}", able.size(),
                           counted(explanation.workers.size(), "worker"), able.empty() ? "." : ": ",
                           able.to_string()));
  if (explanation.task.state() != pb::RUNNING && explanation.lacks_a_group()) {
    console.line("It cannot start: no group has enough workers that are able to run it.");
  }
  if (!explanation.workers.empty()) table.print(console);
}

}  // namespace towline::app
