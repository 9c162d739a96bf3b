#include "core/survey/survey.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/check.hpp"
#include "base/containers.hpp"
#include "core/cards/fit.hpp"
#include "core/model/outlines.hpp"
#include "core/survey/charts.hpp"

namespace towline::core {
namespace {

constexpr Duration kCardsLookBack = 24h;
constexpr Duration kWindowsLookAhead = 12h;

pb::Panorama::Job row_of(const Job& job, WallTime now) {
  pb::Panorama::Job row;
  pb::JobInfo& info = *row.mutable_info() = outline(job);
  info.mutable_gate()->clear_awaited();
  info.set_name(job.shown_name());
  info.set_submitted_at(to_unix_ns(job.submitted_at));
  if (job.has_ended()) info.set_ended_at(to_unix_ns(job.last_ended_at));
  row.set_is_lease(job.is_lease());
  if (job.unfinished() == 0 || job.holders.empty()) return row;
  if (const auto outlook =
          job.forecast.outlook(now, info.counts().waiting(), info.counts().running())) {
    row.set_tasks_per_second(outlook->tasks_per_second);
    if (outlook->time_left) row.set_time_left(outlook->time_left->count());
  }
  return row;
}

// Those that workers hold, then the oldest that wait, then the latest of the others.
void list_jobs(const State& state, WallTime now, pb::Panorama& panorama) {
  std::set<JobId> listed;
  const auto list = [&](const Job& job) {
    if (listed.insert(job.id).second) *panorama.add_jobs() = row_of(job, now);
    return panorama.jobs_size() < limits::kListedRows;
  };
  std::set<JobId> running;
  for (const auto& [id, worker] : state.workers()) {
    for (const JobId job : worker.held.jobs()) {
      const bool has_room = std::cmp_less(running.size(), limits::kListedRows);
      if (has_room && state.unfinished_jobs().contains(job)) running.insert(job);
    }
  }
  for (const std::set<JobId>* ids : {&std::as_const(running), &state.unfinished_jobs()}) {
    for (const JobId id : *ids) {
      if (!list(state.jobs().at(id))) return;
    }
  }
  for (const auto& [id, job] : std::views::reverse(state.jobs())) {
    if (!list(job)) return;
  }
}

// Those in trouble, then the others that are there, then the latest to have left.
void list_workers(const State& state, const IsInContact& is_in_contact, pb::Panorama& panorama) {
  std::vector<std::tuple<int, std::int64_t, WorkerId>> order;
  for (const Stint* each : state.stints()) {
    const int place =
        each->departure ? 2 : static_cast<int>(is_in_contact(each->id) && !each->is_benched());
    order.emplace_back(place, -std::max<std::int64_t>(to_unix_ns(each->left_at), 0), each->id);
  }
  const auto listed = std::min<std::ptrdiff_t>(std::ssize(order), limits::kListedRows);
  std::ranges::partial_sort(order, order.begin() + listed);
  for (const auto& [place, time, id] : std::views::take(order, listed)) {
    const Stint& worker = state.stint_at(id);
    pb::Panorama::Worker& row = *panorama.add_workers();
    pb::WorkerInfo& info = *row.mutable_info() = outline(worker, state);
    info.mutable_config()->set_hostname(worker.hostname);
    info.mutable_config()->set_manager(worker.manager);
    info.mutable_config()->set_manager_job(worker.manager_job);
    row.set_cpus(static_cast<double>(worker.cpus) / kUnit);
    if (worker.departure) continue;
    const Workload& load = state.workers().at(id).load;
    info.set_in_contact(is_in_contact(id));
    info.set_running_tasks(load.tasks);
    row.set_busy_cpus(load.busy.cpus());
  }
}

// Those that it asks for as a resource, and not as cards.
std::string gpu_needs_of(const Shape& shape, const Shapes& shapes) {
  std::vector<std::string> needs;
  for (const Need& need : shape.variants.front().needs) {
    const std::string_view name = shapes.name_of(need.resource);
    if (is_gpu_resource(name)) {
      needs.push_back(
          fmt::format("{}={}", name, need.amount > 0 ? format_amount(need.amount) : "all"));
    }
  }
  return fmt::format("{}", fmt::join(needs, ", "));
}

bool needs_gpus(const Shape& shape, const Shapes& shapes) {
  return shape.wants_cards() ||
         std::ranges::any_of(shape.variants.front().needs, [&](const Need& need) {
           return is_gpu_resource(shapes.name_of(need.resource));
         });
}

void list_waiters(const State& state, pb::Panorama& panorama) {
  auto& waiters = *panorama.mutable_waiters();
  for (const auto& [shape, line] : state.ready().lines()) {
    if (!needs_gpus(*line.shape, state.shapes())) continue;
    for (const auto& [priority, bucket] : line.buckets) {
      for (const auto& [key, lot] : std::views::take(bucket.lots, limits::kListedWaiters)) {
        auto waiter = std::ranges::find(waiters, raw(key.job), &pb::Panorama::Waiter::job);
        if (waiter == waiters.end() && waiters.size() == limits::kListedWaiters) return;
        pb::Panorama::Waiter& row = waiter != waiters.end() ? *waiter : *waiters.Add();
        row.set_job(raw(key.job));
        *row.mutable_who() = who_is(state.jobs().at(key.job));
        row.set_tasks(row.tasks() + lot->offered);
        row.set_needs(gpu_needs_of(*line.shape, state.shapes()));
        *row.mutable_terms() = line.shape->terms;
        if (row.terms().has_window()) row.mutable_terms()->mutable_window()->clear_shifts();
      }
    }
  }
  std::ranges::sort(waiters, {}, &pb::Panorama::Waiter::job);
}

// The latest that failed, then some that run, then the first.
std::vector<Place> sample_of(const Job& job, const State& state) {
  std::vector<Place> sample;
  std::set<TaskId> seen;
  const auto take = [&](Place place) {
    if (seen.insert(job.id_at(place)).second) sample.push_back(place);
    return std::cmp_less(sample.size(), limits::kListedRows);
  };
  for (const Place place : std::views::reverse(job.last_failed)) {
    if (job.state_at(place) == pb::FAILED) take(place);
  }
  for (const WorkerId id : std::views::take(job.holders, limits::kListedRows)) {
    for (int looked_at = 0; const auto& [key, holding] : state.workers().at(id).held.of(job.id)) {
      if (++looked_at > limits::kListedRows) break;
      const auto place = holding.is_counted ? job.find(key.task) : std::nullopt;
      if (place && !take(*place)) return sample;
    }
  }
  for (auto place = job.first_from(0); place && take(*place);) {
    place = job.first_from(std::uint64_t{raw(job.id_at(*place))} + 1);
  }
  return sample;
}

Result<pb::Panorama::Closeup> look_at(const State& state, WallTime now, const pb::Survey& request) {
  const Job* job = find_in(state.jobs(), JobId{request.job()});
  if (job == nullptr) return fail("job {} does not exist", request.job());
  const auto chosen = request.has_task() ? job->find(TaskId{request.task()}) : job->first_from(0);
  if (request.has_task() && !chosen) {
    return fail("job {} has no task {}", request.job(), request.task());
  }
  pb::Panorama::Closeup closeup;
  *closeup.mutable_job() = row_of(*job, now);
  if (!chosen) return closeup;
  pb::TaskSpec& spec = *closeup.mutable_spec() = shown(job->task_at(*chosen));
  spec.clear_env();
  spec.clear_lease();
  for (const Place place : request.has_task() ? std::vector{*chosen} : sample_of(*job, state)) {
    pb::TaskInfo& task = *closeup.add_tasks() = job->describe(place);
    if (!request.has_task()) task.clear_reruns();
    const Stint* worker = state.stint_of(WorkerId{task.worker()});
    closeup.add_hosts(worker != nullptr ? worker->hostname : "");
  }
  return closeup;
}

pb::Panorama take_stock(const State& state, WallTime now, const IsInContact& is_in_contact) {
  pb::Panorama panorama;
  panorama.set_server_uid(state.server_uid());
  panorama.set_started_at(to_unix_ns(state.started_at()));
  panorama.set_taken_at(to_unix_ns(now));
  *panorama.mutable_census() = take_census(state, is_in_contact);
  list_jobs(state, now, panorama);
  list_workers(state, is_in_contact, panorama);
  list_waiters(state, panorama);
  for (pb::Panorama::Queue& queue : tally_queues(state)) *panorama.add_queues() = std::move(queue);
  const auto& failures = state.chronicle().failures;
  panorama.mutable_failures()->Assign(failures.rbegin(), failures.rend());
  std::ranges::stable_sort(*panorama.mutable_failures(), std::greater{}, &pb::Failure::time);
  return panorama;
}

}  // namespace

pb::Census take_census(const State& state, const IsInContact& is_in_contact) {
  pb::Census census;
  add_counts(state.task_counts(), *census.mutable_tasks());
  census.set_jobs(state.jobs().size());
  census.set_unfinished_jobs(state.unfinished_jobs().size());
  census.set_cpus(state.chronicle().offered.cpus());
  census.set_busy_cpus(state.chronicle().busy.cpus());
  census.set_workers(static_cast<std::uint32_t>(state.workers().size()));
  census.set_departed_workers(static_cast<std::uint32_t>(state.former_workers().size()));
  census.set_lost_workers(static_cast<std::uint32_t>(state.former_workers().crashed()));
  for (const auto& [id, worker] : state.workers()) {
    if (!is_in_contact(id)) {
      census.set_reconnecting_workers(census.reconnecting_workers() + 1);
    } else if (worker.drains) {
      census.set_draining_workers(census.draining_workers() + 1);
    } else if (worker.is_benched()) {
      census.set_benched_workers(census.benched_workers() + 1);
    }
  }
  for (const auto& [shape, line] : state.ready().lines()) {
    if (!needs_gpus(*line.shape, state.shapes())) continue;
    for (const auto& [priority, bucket] : line.buckets) {
      census.set_card_waiters(census.card_waiters() + bucket.tasks);
    }
  }
  return census;
}

std::vector<pb::Panorama::Queue> tally_queues(const State& state) {
  std::vector<pb::Panorama::Queue> rows;
  for (const auto& [id, record] : state.queues().all()) {
    if (!record.is_listed()) continue;
    pb::Panorama::Queue& row = rows.emplace_back();
    pb::Queue& queue = *row.mutable_info()->mutable_queue();
    queue.set_id(raw(id));
    queue.set_is_paused(record.queue.is_paused());
    queue.mutable_spec()->set_name(record.spec().name());
    queue.mutable_spec()->set_manager(record.spec().manager());
    for (const auto* allocations : {&record.past, &record.open}) {
      for (const auto& [number, allocation] : *allocations) {
        if (is_waiting(allocation)) row.set_waiting(row.waiting() + 1);
        if (allocation.state() == pb::Allocation::RUNNING) row.set_running(row.running() + 1);
        if (allocation.state() == pb::Allocation::FINISHED) row.set_finished(row.finished() + 1);
        if (allocation.state() == pb::Allocation::FAILED) row.set_failed(row.failed() + 1);
      }
    }
  }
  return rows;
}

Result<pb::Panorama> survey(const State& state, WallTime now, const pb::Survey& request,
                            const IsInContact& is_in_contact) {
  pb::Panorama panorama = take_stock(state, now, is_in_contact);
  if (request.job() != 0) *panorama.mutable_closeup() = TRY(look_at(state, now, request));
  const Duration span = request.span() > 0 ? Duration{request.span()} : limits::kDuration;
  *panorama.mutable_charts() =
      draw_charts(state, now, {std::max(state.started_at(), now - span), now},
                  request.with_timeline() ? limits::kListedLanes : 0);
  if (request.with_card_days()) {
    add_card_days(state, now, {now - kCardsLookBack, now + kWindowsLookAhead}, panorama);
  }
  return panorama;
}

pb::Panorama survey_for_report(const State& state, WallTime end, Period period) {
  TOWLINE_CHECK(!state.former_workers().has_shed());
  pb::Panorama panorama = take_stock(state, end, [](WorkerId /*worker*/) { return true; });
  *panorama.mutable_charts() = draw_charts(state, end, period, limits::kReportedRows);
  add_card_days(state, end, period, panorama);
  add_accounts(state, end, period, panorama);
  return panorama;
}

}  // namespace towline::core
