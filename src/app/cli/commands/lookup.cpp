#include "app/cli/commands/lookup.hpp"

#include <algorithm>
#include <map>

#include "app/cli/input/gate_flags.hpp"
#include "core/model/messages.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::uint64_t kMostMissingNamed = 20;

template <class Info>
IdSet id_set_of(const std::vector<Info>& items) {
  IdSet ids;
  for (const Info& item : items) ids.append(item.id());
  return ids;
}

std::optional<std::string> describe_missing(std::string_view noun, const pb::Selector& selected,
                                            const IdSet& found) {
  if (selected.kind() == pb::Selector::LAST && found.empty()) {
    if (noun != "job") return fmt::format("last {}", noun);
    return "job for `last` to name: the newest job was forgotten, or none was ever submitted";
  }
  const IdSet wanted = core::id_set_from(selected.ids()).value_or(IdSet{});
  if (wanted.size() <= found.size()) return std::nullopt;

  IdSet named;
  for (std::uint64_t position = 0; position < wanted.size() && named.size() < kMostMissingNamed;
       ++position) {
    if (!found.contains(wanted.at(position))) named.append(wanted.at(position));
  }
  const std::uint64_t unnamed = wanted.size() - found.size() - named.size();
  return fmt::format(
      "{} {}{}", noun, named.to_string(),
      unnamed > 0 ? fmt::format(", nor are there {} more of those asked for", unnamed) : "");
}

Result<> check_found(std::string_view noun, const pb::Selector& selected, const IdSet& found,
                     IfMissing if_missing) {
  const auto missing = describe_missing(noun, selected, found);
  if (missing && if_missing == IfMissing::fail) return fail("there is no {}", *missing);
  log_missing(noun, selected, found);
  return {};
}

Result<JobList> list_selected(Context& context, const pb::Selector& selector, bool details,
                              IfMissing if_missing) {
  JobList list = TRY(context.client().list_jobs(selector, details));
  TRY(check_found("job", selector, id_set_of(list.jobs), if_missing));
  return list;
}

// The tasks of one array share the spec that came with their job.
Result<> visit_tasks(Client& client, pb::Request::ListTasks request, const pb::TaskSpec& shared,
                     const JobReport::Visit& visit) {
  return client.for_each_page(std::move(request), [&](const pb::Reply::Tasks& page) -> Result<> {
    for (const pb::TaskInfo& task : page.tasks()) {
      const bool has_own = std::cmp_less(task.spec(), page.specs_size());
      TRY(visit(task, has_own ? page.specs(static_cast<int>(task.spec())) : shared));
    }
    return {};
  });
}

JobReport report_on(Client& client, pb::JobInfo job, const TaskFilter& filter) {
  JobReport report{std::move(job)};
  const auto info = std::make_shared<const pb::JobInfo>(report.info);
  pb::Request::ListTasks every;
  every.set_job(info->id());
  every.set_with_specs(!report.is_one_array() || info->has_own_specs());
  *every.mutable_tasks() = filter.ids ? select_ids(*filter.ids) : select_all();

  const auto tasks_in = [&](const States& states) {
    pb::Request::ListTasks request = every;
    for (const pb::TaskState state : states) request.add_states(state);
    return [&client, info, request](const JobReport::Visit& visit) {
      return visit_tasks(client, request, info->task(), visit);
    };
  };
  report.for_each_task = tasks_in(filter.states);
  report.for_each_failed_task = tasks_in({pb::FAILED});
  report.for_each_task_of = [&client, info, every](std::uint32_t submit, const auto& visit) {
    pb::Request::ListTasks request = every;
    request.set_submit(submit);
    return visit_tasks(client, request, info->task(), visit);
  };
  report.submits = [&client, info, is_known = report.is_one_array()] {
    if (!is_known) return client.list_submits(JobId{info->id()});
    pb::SubmitInfo only;
    *only.mutable_task() = info->task();
    *only.mutable_ids() = info->ids();
    return Result<std::vector<pb::SubmitInfo>>{std::vector{only}};
  };
  return report;
}

}  // namespace

void TaskFilter::declare(Syntax& syntax) {
  syntax.option("--tasks", "IDS", ids, IdSet::parse, "Only the tasks with these ids");
  syntax.option("--task-status", "STATES", states, parse_states,
                "Only the tasks in these states: failed,canceled");
}

void log_missing(std::string_view noun, const pb::Selector& selected, const IdSet& found) {
  if (const auto missing = describe_missing(noun, selected, found)) {
    io::log(Level::error, "There is no {}", *missing);
  }
}

Result<std::vector<pb::JobInfo>> find_jobs(Context& context, const pb::Selector& selector,
                                           IfMissing if_missing) {
  return TRY(list_selected(context, selector, false, if_missing)).jobs;
}

Result<std::vector<JobReport>> find_reports(Context& context, const pb::Selector& selector,
                                            const TaskFilter& filter, IfMissing if_missing) {
  JobList list = TRY(list_selected(context, selector, true, if_missing));
  std::vector<JobReport> reports;
  for (pb::JobInfo& job : list.jobs) {
    reports.push_back(report_on(context.client(), std::move(job), filter));
    reports.back().server_uid = list.server_uid;
  }
  return reports;
}

Result<> resolve_last_job(Context& context, pb::JobSpec& spec) {
  for (auto* awaited : {spec.mutable_after(), spec.mutable_after_any()}) {
    if (std::ranges::count(*awaited, kLastJob) == 0) continue;
    const auto last = TRY(find_jobs(context, TRY(parse_selector("last")), IfMissing::fail));
    std::ranges::replace(*awaited, kLastJob, last.at(0).id());
  }
  return {};
}

Result<IdSet> task_ids_of(const JobReport& job) {
  IdSet ids;
  TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& /*spec*/) {
    ids.append(task.id());
    return Result<>{};
  }));
  return ids;
}

Result<> log_missing_tasks(Context& context, const std::vector<JobReport>& jobs,
                           const std::optional<IdSet>& selected) {
  if (!selected || jobs.size() != 1) return {};
  const JobReport in_any_state = report_on(context.client(), jobs.front().info, {.ids = selected});
  log_missing("task", select_ids(*selected), TRY(task_ids_of(in_any_state)));
  return {};
}

Result<std::vector<pb::WorkerInfo>> find_workers(Context& context, const pb::Selector& selector,
                                                 IfMissing if_missing) {
  auto workers = TRY(context.client().list_workers(selector));
  TRY(check_found("worker", selector, id_set_of(workers), if_missing));
  return workers;
}

Result<> with_hostnames(Context& context, const std::function<Result<>(const Hostnames&)>& show) {
  std::map<std::uint32_t, std::string> names;
  const auto fetch_around = [&](std::uint32_t id) -> Result<> {
    constexpr std::uint32_t kBlock = 128;
    const std::uint32_t first = id - (id % kBlock);
    const IdSet ids = TRY(IdSet::of({{first, first + (kBlock - 1)}}));
    const auto workers = TRY(context.client().list_workers(select_ids(ids)));
    for (const pb::WorkerInfo& worker : workers) names[worker.id()] = worker.config().hostname();
    return {};
  };
  Result<> fetched;
  TRY(show([&](std::uint32_t id) {
    if (fetched && !names.contains(id)) fetched = fetch_around(id);
    return names[id];
  }));
  return fetched;
}

}  // namespace towline::app
