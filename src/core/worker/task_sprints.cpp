// How a worker puts its shortest tasks into sprints, and takes them out again.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/files/plan.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/worker/reporter.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {
namespace {

constexpr Duration kLastStartAfter = 20ms;  // At the pace so far.
// Until the cut, the worker does not know which task runs, so it can neither report nor time it.
constexpr Duration kCutAfter = Reporter::kLongestWait;
constexpr std::size_t kFewestInSprint = 2;
constexpr std::size_t kMostPaces = 1024;
constexpr std::size_t kMostBytes = limits::kMiB;

// The worker has nothing to do for such a task but hear its outcome. Nor is it ever drained, since
// that is for cards and windows.
bool can_sprint(const Assignment& task, const Allocator& allocator, const LaunchSite& site) {
  const pb::TaskSpec& spec = task.spec();
  const auto is_gpu = [&](const Claim& claim) {
    return is_gpu_resource(allocator.stock(claim.resource).name());
  };
  const bool talks = is_piped(spec.out()) || is_piped(spec.err()) || spec.policy().is_call();
  const bool has_files = declares_files(spec) || spec.task_dir() ||
                         task.batch->variant.nodes() > 0 || !site.prefixes.folder.empty();
  const bool is_timed = spec.policy().warn_signal() != 0 ||
                        (spec.time_limit() > 0 && span_from(spec.time_limit()) < kCutAfter);
  return !task.is_on_probation() && !talks && !has_files && !is_timed && !spec.has_terms() &&
         !spec.has_lease() && std::ranges::none_of(task.batch->claims, is_gpu);
}

bool can_follow(const Assignment& next, const Assignment& first) {
  return next.batch->is_ahead && !next.is_on_probation() && next.attempt.job == first.attempt.job &&
         next.batch->spec == first.batch->spec &&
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

// It leaves the other slots their share of the queue. And it is no longer than the job's streak,
// since the tasks that it does not reach have been prepared in vain.
std::size_t TaskPool::sprint_length(const Assignment& first) const {
  const Pace* pace = find_in(paces_, first.attempt.job);
  if (pace == nullptr) return 0;
  const auto in_time =
      1 + static_cast<std::size_t>(kLastStartAfter / std::max<Duration>(pace->lap, 1us));
  const Amount cpus = std::max<Amount>(cpus_claimed(*first.batch), 1);
  const auto free_slots = static_cast<std::size_t>(allocator_.find(kCpus)->free() / cpus);
  const std::size_t share = queue_.size() / (busy_slots() + 1 + free_slots);
  return std::min({kMostInSprint, in_time, share, pace->streak});
}

std::optional<TaskPool::Queue::iterator> TaskPool::start_sprint(Now now, Queue::iterator first,
                                                                Grants& grants,
                                                                const LaunchSite& site) {
  const Assignment& leader = first->second.task;
  const std::size_t length = sprint_length(leader);
  auto end = std::next(first);
  if (length < kFewestInSprint || end == queue_.end() || !can_follow(end->second.task, leader) ||
      !can_sprint(leader, allocator_, site)) {
    return std::nullopt;
  }
  Result<pb::Launch> leading = make_launch(leader, allocator_, grants, site);
  if (!leading) return std::nullopt;

  SprintStart start{{leader.attempt}, *std::move(leading)};
  start.attempts.reserve(length);
  for (std::size_t bytes = 0; end != queue_.end() && start.attempts.size() < length; ++end) {
    const Assignment& task = end->second.task;
    if (bytes > kMostBytes || !can_follow(task, leader)) break;
    pb::Launch::Follower& follower = *start.launch.add_followers();
    describe_follower(follower, task, site);
    bytes += follower.ByteSizeLong();
    start.attempts.push_back(task.attempt);
  }

  sprint_cuts_.set(leader.attempt, now.instant + kCutAfter);
  Sprint& sprint = sprints_[leader.attempt] = {.grants = std::move(grants), .began = now};
  sprint.tasks.reserve(start.attempts.size());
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
  news.reserve(laps.size() + 1);
  Now clock = sprint.began;
  for (const Lap& lap : laps) {
    news.push_back(result_of(sprint.tasks.at(news.size()).task.attempt, clock.wall, lap));
    clock = {clock.instant + lap.ran_for, clock.wall + lap.ran_for};
  }
  Assignment& last = sprint.tasks.at(laps.size()).task;
  const Attempt attempt = last.attempt;
  news.push_back(make_progress(attempt, clock.wall));
  start_clock(clock, running_[attempt] = {std::move(last), std::move(sprint.grants)});
  for (const Lap& lap : laps) note_lap(first.job, lap.ran_for);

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

void TaskPool::note_lap(JobId job, Duration ran_for) {
  if (paces_.size() >= kMostPaces) paces_.clear();
  Pace& pace = paces_.try_emplace(job, ran_for).first->second;
  pace = {((7 * pace.lap) + ran_for) / 8, pace.streak + 1};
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
