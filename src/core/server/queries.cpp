#include "core/server/queries.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr int kItemsPerPage = 2000;
constexpr int kTasksScannedPerPage = 100'000;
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
template <class Id, class Item, class Add>
void page_through(const std::map<Id, Item>& items, const IdSet& selected, std::uint32_t from,
                  pb::Reply& reply, const Add& add) {
  std::size_t bytes = 0;
  int visited = 0;
  for (auto wanted = selected.first_from(from); wanted;) {
    const auto item = items.lower_bound(Id{*wanted});
    if (item == items.end()) return;
    const std::uint32_t id = raw(item->first);
    if (++visited > kItemsPerPage || bytes > kBytesPerPage) {
      reply.set_next(id);
      return;
    }
    if (selected.contains(id)) bytes += add(item->second);
    wanted = selected.first_from(std::uint64_t{id} + 1);
  }
}

void add_counts(const TaskTable& tasks, pb::TaskCounts& sum) {
  sum.set_waiting(sum.waiting() + tasks.count(pb::WAITING) + tasks.count(pb::ASSIGNED));
  sum.set_running(sum.running() + tasks.count(pb::RUNNING));
  sum.set_finished(sum.finished() + tasks.count(pb::FINISHED));
  sum.set_failed(sum.failed() + tasks.count(pb::FAILED));
  sum.set_canceled(sum.canceled() + tasks.count(pb::CANCELED));
}

}  // namespace

Result<pb::Reply> Queries::list(const pb::Request::ListJobs& request) const {
  const IdSet selected = TRY(select(request.jobs(), raw(state_.last_job())));
  pb::Reply reply;
  reply.mutable_jobs()->set_server_uid(state_.server_uid());
  page_through(state_.jobs(), selected, request.from(), reply, [&](const Job& job) {
    return (*reply.mutable_jobs()->add_jobs() = describe(job, request.details())).ByteSizeLong();
  });
  return reply;
}

Result<pb::Reply> Queries::list(const pb::Request::ListWorkers& request) const {
  const IdSet selected = TRY(select(request.workers(), raw(state_.last_worker())));
  pb::Reply reply;
  pb::Reply::Workers& page = *reply.mutable_workers();
  page_through(state_.workers(), selected, request.from(), reply, [&](const WorkerRecord& worker) {
    return (*page.add_workers() = describe(worker)).ByteSizeLong();
  });
  return reply;
}

Result<pb::Reply> Queries::list(const pb::Request::ListTasks& request) const {
  const Job* job = find_in(state_.jobs(), JobId{request.job()});
  if (job == nullptr) return fail("job {} does not exist", request.job());
  const IdSet selected = TRY(select(request.tasks(), 0));
  const IdSet& ids = job->tasks.ids();
  const auto is_wanted = [&](pb::TaskState state) {
    const int as_users_see_it = state == pb::ASSIGNED ? pb::WAITING : state;
    return request.states().empty() || std::ranges::count(request.states(), as_users_see_it) > 0;
  };

  pb::Reply reply;
  pb::Reply::Tasks& page = *reply.mutable_tasks();
  int scanned = 0;
  for (auto wanted = selected.first_from(request.from()); wanted;) {
    const std::uint64_t position = ids.count_below(*wanted);
    if (position == ids.size()) break;
    const bool is_match = is_wanted(job->tasks.at(position).state);
    if (!is_match && position >= job->tasks.touched()) break;  // The rest are all alike.
    const std::uint32_t id = ids.at(position);
    if (++scanned > kTasksScannedPerPage || page.tasks_size() == kItemsPerPage) {
      reply.set_next(id);
      break;
    }
    if (is_match && selected.contains(id)) *page.add_tasks() = job->tasks.describe(position);
    wanted = selected.first_from(std::uint64_t{id} + 1);
  }
  return reply;
}

pb::Reply::Status Queries::status_of(const std::vector<JobId>& jobs) const {
  pb::Reply::Status status;
  status.set_jobs(static_cast<std::uint32_t>(jobs.size()));
  const Job* first_unfinished = nullptr;
  for (const JobId id : jobs) {
    const Job* job = find_in(state_.jobs(), id);
    if (job != nullptr) add_counts(job->tasks, *status.mutable_counts());
    if (job == nullptr) status.set_unknown_jobs(status.unknown_jobs() + 1);
    if (job == nullptr || job->has_ended()) {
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

bool Queries::may_say_more(JobId job) const {
  return std::ranges::any_of(roster_.contacts(), [&](const auto& entry) {
    return entry.second.is_reachable() && state_.workers().at(entry.first).holds_any_of(job);
  });
}

pb::JobInfo Queries::describe(const Job& job, bool details) const {
  pb::JobInfo info;
  info.set_id(raw(job.id));
  info.set_name(job.spec.name());
  add_counts(job.tasks, *info.mutable_counts());
  if (job.cancel_reason) info.set_cancel_reason(*job.cancel_reason);
  if (!details) return info;

  *info.mutable_task() = job.spec.task();
  info.mutable_task()->clear_submitter_env();
  write_to(*info.mutable_ids(), job.tasks.ids());
  info.set_submitted_at(to_unix_ns(job.submitted_at));
  if (job.has_ended()) info.set_ended_at(to_unix_ns(job.last_ended_at));
  for (const WorkerId worker : job.workers) info.add_workers(raw(worker));
  info.set_waits_for(waits_for(job).value_or(""));
  return info;
}

pb::WorkerInfo Queries::describe(const WorkerRecord& worker) const {
  pb::WorkerInfo info;
  info.set_id(raw(worker.id));
  *info.mutable_config() = worker.config;
  info.set_joined_at(to_unix_ns(worker.joined_at));
  info.set_left_at(to_unix_ns(worker.left_at));
  if (worker.departure) info.set_departure(*worker.departure);
  const Roster::Contact* contact = find_in(roster_.contacts(), worker.id);
  info.set_in_contact(contact != nullptr && contact->is_reachable());
  for (const auto& [key, holding] : worker.held) {
    const auto task = state_.find_active({key.job, key.task, holding.instance});
    if (task) info.set_assigned_tasks(info.assigned_tasks() + 1);
    if (task && task->state == pb::RUNNING) info.set_running_tasks(info.running_tasks() + 1);
  }
  if (worker.last_started_at != WallTime{}) {
    write_to(*info.mutable_last_started()->mutable_attempt(),
             {worker.last_started.job, worker.last_started.task});
    info.mutable_last_started()->set_started_at(to_unix_ns(worker.last_started_at));
  }
  return info;
}

std::optional<std::string> Queries::waits_for(const Job& job) const {
  if (job.has_ended()) return std::nullopt;
  if (disk_trouble_) return disk_trouble_;
  for (const auto& [id, contact] : roster_.contacts()) {
    if (contact.obstacle.empty() || !state_.workers().at(id).holds_any_of(job.id)) continue;
    return fmt::format("worker {} has no room for more tasks: {}", raw(id), contact.obstacle);
  }
  if (!seats_) seats_ = roster_.seats(state_);
  return why_waiting(job, *seats_);
}

}  // namespace towline::core
