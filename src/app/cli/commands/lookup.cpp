#include "app/cli/commands/lookup.hpp"

#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::uint64_t kMostMissingNamed = 20;

template <class Info>
IdSet ids_of(const std::vector<Info>& items) {
  IdSet ids;
  for (const Info& item : items) ids.append(item.id());
  return ids;
}

}  // namespace

void TaskFilter::declare(Syntax& syntax) {
  syntax.option("--tasks", "IDS", ids, IdSet::parse, "Only the tasks with these ids");
  syntax.option("--task-status", "STATES", states, parse_states,
                "Only the tasks in these states: failed,canceled");
}

void log_missing(std::string_view noun, const pb::Selector& selected, const IdSet& found) {
  if (selected.kind() == pb::Selector::LAST && found.empty()) {
    io::log(Level::error, "There is no last {}", noun);
  }
  const IdSet wanted = core::id_set_from(selected.ids()).value_or(IdSet{});
  if (wanted.size() <= found.size()) return;

  IdSet named;
  for (std::uint64_t position = 0; position < wanted.size() && named.size() < kMostMissingNamed;
       ++position) {
    if (!found.contains(wanted.at(position))) named.append(wanted.at(position));
  }
  const std::uint64_t unnamed = wanted.size() - found.size() - named.size();
  io::log(Level::error, "There is no {} {}{}", noun, named.to_string(),
          unnamed > 0 ? fmt::format(", nor are there {} more of those asked for", unnamed) : "");
}

Result<std::vector<pb::JobInfo>> find_jobs(Context& context, const pb::Selector& selector) {
  JobList list = TRY(context.client().list_jobs(selector, false));
  log_missing("job", selector, ids_of(list.jobs));
  return std::move(list.jobs);
}

Result<std::vector<JobReport>> find_reports(Context& context, const pb::Selector& selector,
                                            const TaskFilter& filter) {
  JobList list = TRY(context.client().list_jobs(selector, true));
  log_missing("job", selector, ids_of(list.jobs));

  std::vector<JobReport> reports;
  for (pb::JobInfo& job : list.jobs) {
    const auto source = [&](const States& states) {
      pb::Request::ListTasks request;
      request.set_job(job.id());
      *request.mutable_tasks() = filter.ids ? select_ids(*filter.ids) : select_all();
      for (const pb::TaskState state : states) request.add_states(state);
      return [&context, request](const JobReport::Visit& visit) {
        return context.client().for_each_task(request, visit);
      };
    };
    JobReport& report = reports.emplace_back();
    report.for_each_task = source(filter.states);
    report.for_each_failed_task = source({pb::FAILED});
    report.as_submitted = job.task();
    report.server_uid = list.server_uid;
    *job.mutable_task() = core::with_job_placeholders(job.task(), JobId{job.id()}, list.server_uid);
    report.info = std::move(job);
  }
  return reports;
}

Result<std::vector<pb::WorkerInfo>> find_workers(Context& context, const pb::Selector& selector) {
  auto workers = TRY(context.client().list_workers(selector));
  log_missing("worker", selector, ids_of(workers));
  return workers;
}

Result<Hostnames> find_hostnames(Context& context) {
  const auto workers = TRY(context.client().list_workers(select_all()));
  Hostnames hosts;
  for (const pb::WorkerInfo& worker : workers) hosts[worker.id()] = worker.config().hostname();
  return hosts;
}

}  // namespace towline::app
