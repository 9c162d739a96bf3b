#include "core/server/queries.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/outlines.hpp"
#include "core/schedule/reasons.hpp"

namespace towline::core {
namespace {

constexpr int kItemsPerPage = 2000;
constexpr int kDetailsPerPage = 200;  // Of workers, and of jobs in detail.
constexpr int kTasksScannedPerPage = 20'000;
constexpr std::size_t kBytesPerPage = limits::kMiB;

Result<IdSet> select(const pb::Selector& selector, std::uint32_t last) {
  switch (selector.kind()) {
    case pb::Selector::ALL:
      return IdSet::of({{0, UINT32_MAX}});
    case pb::Selector::LAST:
      return IdSet::of({{last, last}});
    default:
      return id_set_from(selector.ids());
  }
}

// Calls `add`, which gives the bytes that it added, for one page of the selected items.
// `first_from` points to the item with that id or the next, if there is one.
template <class FirstFrom, class Add>
void page_through(const FirstFrom& first_from, const IdSet& selected, std::uint32_t from, int most,
                  pb::Reply& reply, const Add& add) {
  std::size_t bytes = 0;
  int visited = 0;
  for (auto wanted = selected.first_from(from); wanted;) {
    const auto* item = first_from(*wanted);
    if (item == nullptr) return;
    const std::uint32_t id = raw(item->id);
    if (++visited > most || bytes > kBytesPerPage) {
      reply.set_next(id);
      return;
    }
    if (selected.contains(id)) bytes += add(*item);
    wanted = selected.first_from(std::uint64_t{id} + 1);
  }
}

template <class Info>
void describe_submit(const Submit& submit, Info& info) {
  *info.mutable_task() = shown(submit.spec().is_graph() ? submit.spec().task() : submit.task_at(0));
  write_to(*info.mutable_ids(), submit.ids());
  info.set_is_graph(submit.spec().is_graph());
}

// Adds tasks to a page, with their specs and dependencies if those are wanted.
class TaskPage {
 public:
  TaskPage(const Job& job, bool with_specs, pb::Reply::Tasks& page)
      : job_(job), with_specs_(with_specs), page_(page) {}

  pb::TaskInfo& add(Place place) {
    pb::TaskInfo& task = *page_.add_tasks() = job_.describe(place);
    if (with_specs_) add_spec(job_.submit(place.submit), place, task);
    bytes_ += task.ByteSizeLong();
    return task;
  }

  [[nodiscard]] bool is_full() const {
    return page_.tasks_size() == kItemsPerPage || bytes_ > kBytesPerPage;
  }

 private:
  void add_spec(const Submit& submit, Place place, pb::TaskInfo& task) {
    const Dependencies* dependencies = submit.dependencies();
    const TaskRecord record = job_.at(place);
    const auto [known, is_new] = spec_numbers_.try_emplace(
        {place.submit, record.worker == WorkerId{} ? submit.edits().size() : record.edits,
         task.reruns().memory_steps()});
    if (is_new || dependencies != nullptr) {
      known->second = static_cast<std::uint32_t>(page_.specs_size());
      *page_.add_specs() = shown(job_.task_at(place));
      bytes_ += page_.specs().rbegin()->ByteSizeLong();
    }
    task.set_spec(known->second);
    if (dependencies == nullptr) return;
    task.set_unfinished_deps(dependencies->unfinished(place.position));
    for (const std::uint32_t dep : dependencies->deps_of(place.position)) {
      task.add_deps(raw(submit.id_at(dep)));
    }
  }

  const Job& job_;
  bool with_specs_;
  pb::Reply::Tasks& page_;
  std::map<Roster::Edition, std::uint32_t> spec_numbers_;
  std::size_t bytes_ = 0;
};

}  // namespace

Result<pb::Reply> Queries::list(const pb::Request::ListJobs& request) const {
  const IdSet selected = TRY(select(request.jobs(), raw(state_.last_job())));
  pb::Reply reply;
  reply.mutable_jobs()->set_server_uid(state_.server_uid());
  const int most = request.details() ? kDetailsPerPage : kItemsPerPage;
  const auto first_from = [&](std::uint32_t id) {
    const auto job = state_.jobs().lower_bound(JobId{id});
    return job != state_.jobs().end() ? &job->second : nullptr;
  };
  page_through(first_from, selected, request.from(), most, reply, [&](const Job& job) {
    return (*reply.mutable_jobs()->add_jobs() = describe(job, request.details())).ByteSizeLong();
  });
  return reply;
}

Result<pb::Reply> Queries::list(const pb::Request::ListWorkers& request) const {
  const IdSet selected = TRY(select(request.workers(), raw(state_.last_worker())));
  pb::Reply reply;
  pb::Reply::Workers& page = *reply.mutable_workers();
  const auto first_from = [&](std::uint32_t id) -> const Stint* {
    if (!request.skips_former()) return state_.first_stint_from(WorkerId{id});
    const auto worker = state_.workers().lower_bound(WorkerId{id});
    return worker != state_.workers().end() ? &worker->second : nullptr;
  };
  page_through(
      first_from, selected, request.from(), kDetailsPerPage, reply,
      [&](const Stint& worker) { return (*page.add_workers() = describe(worker)).ByteSizeLong(); });
  return reply;
}

Result<pb::Reply> Queries::list(const pb::Request::ListTasks& request) const {
  const Job* job = find_in(state_.jobs(), JobId{request.job()});
  if (job == nullptr) return fail("job {} does not exist", request.job());
  const IdSet selected = TRY(select(request.tasks(), 0));
  if (request.has_submit() && request.submit() >= job->submits()) return fail("no such submit");
  const auto first_from = [&](std::uint32_t id) -> std::optional<Place> {
    if (!request.has_submit()) return job->first_from(id);
    const auto found = job->submit(request.submit()).ids().first_from(id);
    return found ? job->find(TaskId{*found}) : std::nullopt;
  };
  const auto is_wanted = [&](pb::TaskState state) {
    const int as_users_see_it = state == pb::ASSIGNED ? pb::WAITING : state;
    return request.states().empty() || std::ranges::count(request.states(), as_users_see_it) > 0;
  };

  pb::Reply reply;
  TaskPage page{*job, request.with_specs(), *reply.mutable_tasks()};
  int scanned = 0;
  for (auto wanted = selected.first_from(request.from()); wanted;) {
    const auto place = first_from(*wanted);
    if (!place) break;
    const bool is_match = is_wanted(job->state_at(*place));
    const bool are_the_rest_alike =
        job->submits() == 1 && place->position >= job->submit(0).tasks.touched();
    if (!is_match && are_the_rest_alike) break;
    const std::uint32_t id = raw(job->id_at(*place));
    if (++scanned > kTasksScannedPerPage || page.is_full()) {
      reply.set_next(id);
      break;
    }
    if (is_match && selected.contains(id)) {
      page.add(*place).set_waits_for(depot_.why_waiting(TaskKey{job->id, TaskId{id}}).value_or(""));
    }
    wanted = selected.first_from(std::uint64_t{id} + 1);
  }
  return reply;
}

Result<pb::Reply> Queries::list(const pb::Request::ListSubmits& request) const {
  const Job* job = find_in(state_.jobs(), JobId{request.job()});
  if (job == nullptr) return fail("job {} does not exist", request.job());
  pb::Reply reply;
  pb::Reply::Submits& page = *reply.mutable_submits();
  std::size_t bytes = 0;
  for (std::uint32_t number = request.from(); number < job->submits(); ++number) {
    if (page.submits_size() == kItemsPerPage || bytes > kBytesPerPage) {
      reply.set_next(number);
      break;
    }
    pb::SubmitInfo& info = *page.add_submits();
    describe_submit(job->submit(number), info);
    bytes += info.ByteSizeLong();
  }
  return reply;
}

bool Queries::has_ended(JobId id, bool without_close) const {
  const Job* job = find_in(state_.jobs(), id);
  return job == nullptr || (job->unfinished() == 0 && (without_close || !job->is_open));
}

pb::Reply::Status Queries::status_of(const std::vector<JobId>& jobs, bool without_close) const {
  pb::Reply::Status status;
  status.set_jobs(static_cast<std::uint32_t>(jobs.size()));
  const Job* first_unfinished = nullptr;
  for (const JobId id : jobs) {
    const Job* job = find_in(state_.jobs(), id);
    if (job != nullptr) add_counts(job->counts(), *status.mutable_counts());
    if (job == nullptr) status.set_unknown_jobs(status.unknown_jobs() + 1);
    if (has_ended(id, without_close)) {
      status.set_ended_jobs(status.ended_jobs() + 1);
    } else if (first_unfinished == nullptr) {
      first_unfinished = job;
    }
  }
  if (disk_trouble_) {
    status.set_waits_for(*disk_trouble_);
  } else if (first_unfinished != nullptr) {
    status.set_waits_for(waits_for(*first_unfinished).value_or(""));
  }
  return status;
}

bool Queries::may_say_more(JobId id) const {
  const Job* job = find_in(state_.jobs(), id);
  return job != nullptr && std::ranges::any_of(job->holders, [&](WorkerId worker) {
           return roster_.contacts().at(worker).is_reachable();
         });
}

pb::JobInfo Queries::describe(const Job& job, bool details) const {
  pb::JobInfo info = outline(job);
  if (!details) return info;

  info.set_submits(job.submits());
  if (job.submits() == 1) describe_submit(job.submit(0), info);
  info.set_has_own_specs(job.submits() == 1 &&
                         (!job.submit(0).edits().empty() || job.submit(0).lots.size() > 1));
  if (job.max_fails) info.set_max_fails(*job.max_fails);
  info.set_submitted_at(to_unix_ns(job.submitted_at));
  if (job.has_ended()) info.set_ended_at(to_unix_ns(job.last_ended_at));
  for (const WorkerId worker : job.workers) info.add_workers(raw(worker));
  info.set_waits_for(waits_for(job).value_or(""));
  return info;
}

pb::WorkerInfo Queries::describe(const Stint& worker) const {
  pb::WorkerInfo info = outline(worker, state_);
  *info.mutable_config() = state_.config_of(worker);
  if (worker.last_started_at != WallTime{}) {
    write_to(*info.mutable_last_started()->mutable_attempt(),
             {worker.last_started.job, worker.last_started.task});
    info.mutable_last_started()->set_started_at(to_unix_ns(worker.last_started_at));
  }
  if (worker.departure) return info;

  const Roster::Contact* contact = find_in(roster_.contacts(), worker.id);
  info.set_in_contact(contact != nullptr && contact->is_reachable());
  info.set_is_reserved(planner_.is_reserved(worker.id));
  if (const Seat* seat = find_in(planner_.seats(), worker.id); seat != nullptr && seat->ends_at) {
    info.set_time_left(std::max<Duration>(*seat->ends_at - now_, 0s).count());
  }
  for (const auto& [key, holding] : state_.workers().at(worker.id).held) {
    const auto task = state_.find_active({key.job, key.task, holding.instance});
    if (task) info.set_assigned_tasks(info.assigned_tasks() + 1);
    if (task && task->state == pb::RUNNING) info.set_running_tasks(info.running_tasks() + 1);
  }
  return info;
}

std::optional<std::string> Queries::waits_for(const Job& job) const {
  if (job.unfinished() == 0) return std::nullopt;
  if (disk_trouble_) return disk_trouble_;
  const auto& hosts = state_.hosts();
  for (auto each = hosts.lower_bound({job.id, {}});
       each != hosts.end() && each->first.job == job.id; ++each) {
    const pb::TaskState state = state_.find(each->first).value_or(TaskRecord{}).state;
    for (const WorkerId host : each->second) {
      if (state == pb::WAITING) return why_hosted(host, each->first.task).text;
      if (state == pb::ASSIGNED && !roster_.contacts().at(host).is_reachable()) {
        return fmt::format("worker {}, a node of task {}, is out of contact", raw(host),
                           raw(each->first.task));
      }
    }
  }
  if (auto why = depot_.why_waiting(job)) return why;
  return why_waiting(now_, job, planner_.board(), state_);
}

}  // namespace towline::core
