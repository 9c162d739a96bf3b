#include "core/worker/task_pool.hpp"

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

// Well over what the planner means to queue, so that only a wrong guess is corrected.
constexpr Duration kLongestInQueue = 400ms;
constexpr Duration kSweepInterval = 100ms;
constexpr Duration kRest = 1s;

// When a manager or a shutdown signals a whole node, tasks can die before their worker hears. Such
// an end is no failure, so it is doubted for this long, in case the worker is next.
constexpr Duration kDoubt = 500ms;

bool is_doubtful(const pb::Outcome& outcome) {
  constexpr std::array kHupIntKillTerm{1, 2, 9, 15};
  const int by_a_shell = outcome.kind() == pb::Outcome::EXITED ? 128 : 0;
  const bool has_code = by_a_shell != 0 || outcome.kind() == pb::Outcome::SIGNALED;
  return outcome.hit_bystander() || outcome.kind() == pb::Outcome::UNSUPERVISED ||
         (has_code && std::ranges::count(kHupIntKillTerm, outcome.code() - by_a_shell) > 0);
}

}  // namespace

pb::Progress make_progress(const Attempt& attempt, WallTime started_at) {
  pb::Progress progress;
  write_to(*progress.mutable_attempt(), attempt);
  progress.set_started_at(to_unix_ns(started_at));
  return progress;
}

TaskPool::TaskPool(const pb::WorkerConfig& config)
    : total_cpus_(static_cast<std::uint32_t>(config.cpus_size())),
      free_cpus_(config.cpus().begin(), config.cpus().end()) {}

void TaskPool::enqueue(Instant now, Assignment task) {
  // Only a server that lost part of its journal does this. It will hear how the attempt ends.
  if (running_.contains(task.attempt)) return;
  const std::int32_t priority = task.spec->priority();
  queue_.emplace(priority, Queued{std::move(task), now});
  if (!sweep_at_) sweep_at_ = now + kLongestInQueue;
}

std::optional<TaskPool::Start> TaskPool::start_next(Now now, const LaunchSite& site,
                                                    const std::set<JobId>& held_back) {
  if (free_cpus_.empty() || resting_until_) return std::nullopt;
  const auto first = std::ranges::find_if(queue_, [&](const auto& entry) {
    return !held_back.contains(entry.second.task.attempt.job);
  });
  if (first == queue_.end()) return std::nullopt;
  const Assignment& next = first->second.task;
  const std::uint32_t cpus = cpus_taken(*next.spec, total_cpus_);
  if (cpus > free_cpus_.size()) return std::nullopt;

  Running& running = running_[next.attempt];
  running.task = std::move(queue_.extract(first).mapped().task);
  running.started = now;
  running.cpus.assign(free_cpus_.rbegin(), free_cpus_.rbegin() + cpus);
  free_cpus_.resize(free_cpus_.size() - cpus);
  const Assignment& task = running.task;
  if (task.spec->time_limit() > 0) {
    time_limits_.set(task.attempt, now.instant + Duration{task.spec->time_limit()});
  }
  return Start{task.attempt, make_launch(task, running.cpus, site)};
}

void TaskPool::on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome) {
  Running& running = running_.at(attempt);
  time_limits_.erase(attempt);
  if (outcome.kind() == pb::Outcome::NO_ROOM && !running.stopped_as) {
    resting_until_ = now + kRest;
    return enqueue(now, release(attempt).task);
  }
  certain_at_.set(attempt, is_doubtful(outcome) && !running.stopped_as ? now + kDoubt : now);
  running.ran_for = now - running.started.instant;
  running.outcome = std::move(outcome);
}

std::optional<pb::Progress> TaskPool::take_result(Instant now) {
  // A worker that was frozen has not been listening, so its doubts start over.
  while (const auto overdue = certain_at_.take_due(now - (kDoubt / 2))) {
    certain_at_.set(*overdue,
                    is_doubtful(running_.at(*overdue).outcome.value()) ? now + kDoubt : now);
  }
  const auto attempt = certain_at_.take_due(now);
  if (!attempt) return std::nullopt;
  const Running ended = release(*attempt);
  resting_until_.reset();  // It has made room.
  pb::Progress result = make_progress(*attempt, ended.started.wall);
  result.set_ran_for(ended.ran_for.count());
  // A task that exits with 0 because it was told to stop has not finished its work.
  *result.mutable_outcome() =
      ended.stopped_as ? make_outcome(*ended.stopped_as) : ended.outcome.value();
  return result;
}

TaskPool::Running TaskPool::release(const Attempt& attempt) {
  Running running = std::move(running_.extract(attempt).mapped());
  free_cpus_.insert(free_cpus_.end(), running.cpus.rbegin(), running.cpus.rend());
  return running;
}

template <class Predicate>
std::vector<Attempt> TaskPool::dequeue_if(const Predicate& predicate) {
  std::vector<Attempt> removed;
  std::erase_if(queue_, [&](const auto& entry) {
    const bool matches = predicate(entry.second);
    if (matches) removed.push_back(entry.second.task.attempt);
    return matches;
  });
  return removed;
}

std::vector<Attempt> TaskPool::stop(const std::set<Attempt>& attempts) {
  for (const Attempt& attempt : attempts) {
    if (Running* task = find_in(running_, attempt)) stop(*task, pb::Outcome::STOPPED);
  }
  return dequeue_if([&](const Queued& queued) { return attempts.contains(queued.task.attempt); });
}

std::vector<Attempt> TaskPool::clear_queue() {
  return dequeue_if([](const Queued& /*queued*/) { return true; });
}

void TaskPool::stop_running(bool only_relayed) {
  for (auto& [attempt, running] : running_) {
    if (!only_relayed || is_relayed(*running.task.spec)) stop(running, pb::Outcome::STOPPED);
  }
}

void TaskPool::stop(Running& running, pb::Outcome::Kind why) {
  if (running.stopped_as == pb::Outcome::STOPPED) return;
  if (running.outcome && !is_doubtful(*running.outcome)) return;
  if (!running.stopped_as && !running.outcome) stops_.push_back(running.task.attempt);
  running.stopped_as = why;
}

Deadline TaskPool::next_deadline() const {
  return earliest({time_limits_.next(), certain_at_.next(), sweep_at_, resting_until_});
}

std::vector<Attempt> TaskPool::on_deadline(Instant now) {
  while (const auto attempt = time_limits_.take_due(now)) {
    stop(running_.at(*attempt), pb::Outcome::TIMED_OUT);
  }
  if (is_due(resting_until_, now)) resting_until_.reset();
  if (!is_due(sweep_at_, now)) return {};
  auto stale =
      dequeue_if([&](const Queued& queued) { return now - queued.since >= kLongestInQueue; });
  sweep_at_ = queue_.empty() ? Deadline{} : now + kSweepInterval;
  return stale;
}

std::vector<Attempt> TaskPool::attempts() const {
  std::vector<Attempt> attempts;
  attempts.reserve(queue_.size() + running_.size());
  for (const auto& [priority, queued] : queue_) attempts.push_back(queued.task.attempt);
  for (const auto& [attempt, task] : running_) attempts.push_back(attempt);
  return attempts;
}

std::vector<pb::Progress> TaskPool::starts() const {
  std::vector<pb::Progress> starts;
  starts.reserve(running_.size());
  for (const auto& [attempt, task] : running_) {
    starts.push_back(make_progress(attempt, task.started.wall));
  }
  return starts;
}

}  // namespace towline::core
