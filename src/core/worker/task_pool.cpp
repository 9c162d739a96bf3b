#include "core/worker/task_pool.hpp"

#include "base/containers.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

// Well over what the planner means to queue, so that only a wrong guess is corrected.
constexpr Duration kLongestInQueue = 400ms;
constexpr Duration kSweepInterval = 100ms;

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

std::optional<TaskPool::Start> TaskPool::start_next(Now now, const LaunchSite& site) {
  if (queue_.empty()) return std::nullopt;
  const Assignment& task = queue_.begin()->second.task;
  const std::uint32_t cpus = cpus_taken(*task.spec, total_cpus_);
  if (cpus > free_cpus_.size()) return std::nullopt;

  Running& running = running_[task.attempt];
  running.started = now;
  running.cpus.assign(free_cpus_.rbegin(), free_cpus_.rbegin() + cpus);
  free_cpus_.resize(free_cpus_.size() - cpus);
  if (task.spec->time_limit() > 0) {
    time_limits_.set(task.attempt, now.instant + Duration{task.spec->time_limit()});
  }
  Start start{task.attempt, make_launch(task, running.cpus, site)};
  queue_.erase(queue_.begin());
  return start;
}

pb::Progress TaskPool::on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome) {
  const Running& task = running_.at(attempt);
  pb::Progress progress = make_progress(attempt, task.started.wall);
  progress.set_ran_for((now - task.started.instant).count());
  // A task that exits with 0 because it was told to stop has not finished its work.
  *progress.mutable_outcome() =
      task.stopped_as ? make_outcome(*task.stopped_as) : std::move(outcome);
  free_cpus_.insert(free_cpus_.end(), task.cpus.rbegin(), task.cpus.rend());
  time_limits_.erase(attempt);
  running_.erase(attempt);
  return progress;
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
    if (Running* task = find_in(running_, attempt)) stop(attempt, *task, pb::Outcome::STOPPED);
  }
  return dequeue_if([&](const Queued& queued) { return attempts.contains(queued.task.attempt); });
}

std::vector<Attempt> TaskPool::clear_queue() {
  return dequeue_if([](const Queued& /*queued*/) { return true; });
}

void TaskPool::stop_running() {
  for (auto& [attempt, task] : running_) stop(attempt, task, pb::Outcome::STOPPED);
}

void TaskPool::stop(const Attempt& attempt, Running& task, pb::Outcome::Kind why) {
  if (!task.stopped_as) stops_.push_back(attempt);
  if (task.stopped_as != pb::Outcome::STOPPED) task.stopped_as = why;
}

std::vector<Attempt> TaskPool::on_deadline(Instant now) {
  while (const auto attempt = time_limits_.take_due(now)) {
    stop(*attempt, running_.at(*attempt), pb::Outcome::TIMED_OUT);
  }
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
