// How a worker puts its shortest tasks into sprints, and takes them out again.
#include <algorithm>
#include <span>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {
namespace {

constexpr Duration kPlannedLength = 20ms;
// Until the cut, the worker does not know which task runs, so it neither reports nor times it.
constexpr Duration kCutAfter = 2 * kPlannedLength;
constexpr std::size_t kFewestInSprint = 4;
constexpr std::size_t kMostPaces = 1024;
constexpr std::size_t kMostBytes = limits::kMiB;

// Nothing but its outcome passes between the worker and such a task.
bool is_self_contained(const pb::Launch& launch) {
  return !is_piped(launch.out()) && !is_piped(launch.err()) && launch.task_dir().empty() &&
         !launch.has_call() && launch.lease_secret() == 0;
}

bool needs_no_watching(const Assignment& task, const Allocator& allocator) {
  const pb::TaskSpec& spec = task.spec();
  const bool has_short_limit = spec.time_limit() > 0 && span_from(spec.time_limit()) < kCutAfter;
  const auto is_gpu = [&](const Claim& claim) {
    return is_gpu_resource(allocator.stock(claim.resource).name());
  };
  return !spec.has_terms() && spec.policy().warn_signal() == 0 && !has_short_limit &&
         std::ranges::none_of(task.batch->claims, is_gpu);
}

bool can_follow(const Assignment& next, const Assignment& first) {
  return next.batch->is_ahead && next.batch->spec == first.batch->spec &&
         next.batch->variant_number == first.batch->variant_number;
}

pb::Progress result_of(const Attempt& attempt, WallTime started_at, const Lap& lap) {
  pb::Progress result = make_progress(attempt, started_at);
  result.set_ran_for(lap.ran_for.count());
  *result.mutable_outcome() = make_outcome(pb::Outcome::EXITED);
  result.mutable_usage()->set_cpu_seconds(lap.cpu_seconds);
  result.mutable_usage()->set_peak_kib(lap.peak_kib);
  return result;
}

}  // namespace

bool is_lap(const pb::Outcome& outcome, Duration ran_for) {
  return is_success(outcome) && !outcome.hit_bystander() && ran_for < kLongestLap;
}

// It leaves the other slots their share of the queue.
std::size_t TaskPool::sprint_length(const Assignment& first) const {
  const Duration* pace = find_in(paces_, first.attempt.job);
  if (pace == nullptr || !needs_no_watching(first, allocator_)) return 0;
  const auto in_time = static_cast<std::size_t>(kPlannedLength / std::max<Duration>(*pace, 1us));
  const auto batch_cpus = std::max(cpus_claimed(*first.batch), Amount{1});
  const auto more_slots = static_cast<std::size_t>(allocator_.find(kCpus)->free() / batch_cpus);
  return std::min({kMostInSprint, in_time, queue_.size() / (busy_slots() + 1 + more_slots)});
}

std::optional<TaskPool::Queue::iterator> TaskPool::start_sprint(Now now, Queue::iterator first,
                                                                Grants& grants,
                                                                const LaunchSite& site) {
  const Assignment& leader = first->second.task;
  const std::size_t length = site.prefixes.folder.empty() ? sprint_length(leader) : 0;
  if (length < kFewestInSprint) return std::nullopt;
  Result<pb::Launch> leading = make_launch(leader, allocator_, grants, site);
  if (!leading || !is_self_contained(*leading)) return std::nullopt;

  SprintStart start{{leader.attempt}, *std::move(leading)};
  auto end = std::next(first);
  for (std::size_t bytes = 0; end != queue_.end() && start.attempts.size() < length; ++end) {
    const Assignment& task = end->second.task;
    if (bytes > kMostBytes || !can_follow(task, leader)) break;
    Result<pb::Launch> launch = make_launch(task, allocator_, grants, site);
    if (!launch) break;
    bytes += launch->ByteSizeLong();
    start.attempts.push_back(task.attempt);
    *start.launch.add_followers() = *std::move(launch);
  }
  if (start.attempts.size() == 1) return std::nullopt;

  sprint_cuts_.set(leader.attempt, now.instant + kCutAfter);
  Sprint& sprint = sprints_[leader.attempt] = {.grants = std::move(grants), .began = now};
  for (auto each = first; each != end; ++each) sprint.tasks.push_back(std::move(each->second));
  for (const Attempt& attempt : start.attempts) first_of_[attempt] = start.attempts.front();
  sprint_starts_.push_back(std::move(start));
  return queue_.erase(first, end);
}

std::vector<pb::Progress> TaskPool::on_sprint_end(Instant now, const Attempt& first,
                                                  const std::vector<Lap>& laps) {
  Sprint sprint = std::move(sprints_.extract(first).mapped());
  sprint_cuts_.erase(first);
  for (const Queued& each : sprint.tasks) first_of_.erase(each.task.attempt);
  std::vector<pb::Progress> news;
  Now clock = sprint.began;
  for (const Lap& lap : laps) {
    news.push_back(result_of(sprint.tasks.at(news.size()).task.attempt, clock.wall, lap));
    clock = {clock.instant + lap.ran_for, clock.wall + lap.ran_for};
  }
  Assignment& last = sprint.tasks.at(laps.size()).task;
  const Attempt attempt = last.attempt;
  news.push_back(make_progress(attempt, clock.wall));
  start_clock(clock, running_[attempt] = {std::move(last), std::move(sprint.grants)});
  if (laps.empty()) {
    paces_.erase(first.job);
  } else {
    paces_[first.job] = (clock.instant - sprint.began.instant) / std::ssize(laps);
  }

  for (; sprint.tasks.size() > laps.size() + 1; sprint.tasks.pop_back()) {
    Queued& unreached = sprint.tasks.back();
    if (sprint.gives_back) {
      returned_.push_back(unreached.task.attempt);
    } else {
      enqueue(now, std::move(unreached), Place::front);
    }
  }
  if (!sprint.stopped.empty()) stop(now, sprint.stopped);
  for (const SignalOrder& order : sprint.signals) signal(order.attempt, order.signal);
  return news;
}

void TaskPool::note_pace(const Running& ended) {
  const JobId job = ended.task.attempt.job;
  if (paces_.size() >= kMostPaces) paces_.clear();
  if (is_lap(ended.outcome.value(), ended.ran_for)) {
    Duration& pace = paces_.try_emplace(job, ended.ran_for).first->second;
    pace = ((3 * pace) + ended.ran_for) / 4;
  } else {
    paces_.erase(job);
  }
}

TaskPool::Sprint* TaskPool::cut_sprint_with(const Attempt& attempt) {
  const Attempt* first = find_in(first_of_, attempt);
  if (first == nullptr) return nullptr;
  cut(*first);
  return &sprints_.at(*first);
}

// It has been cut already if it is not on the agenda.
void TaskPool::cut(const Attempt& first) {
  if (!sprint_cuts_.contains(first)) return;
  sprint_cuts_.erase(first);
  cuts_.push_back(first);
}

}  // namespace towline::core
