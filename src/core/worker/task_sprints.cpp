// How a worker puts its shortest tasks into sprints, and takes them out again.
#include <algorithm>

#include "core/files/plan.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kFewestInSprint = 2;
// By then a look has found a task too slow for a lap, and it is timed like any other.
constexpr Duration kShortestTimeLimit = kLongestLap + kLongestUnseen;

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
  const bool is_timed =
      spec.policy().warn_signal() != 0 ||
      (spec.time_limit() > 0 && span_from(spec.time_limit()) < kShortestTimeLimit);
  return !task.is_on_probation() && !talks && !has_files && !is_timed && !spec.has_terms() &&
         !spec.has_lease() && std::ranges::none_of(task.batch->claims, is_gpu);
}

}  // namespace

std::size_t TaskPool::share_among(std::size_t slots) const {
  return (queue_.size() + sprints_.tasks()) / std::max<std::size_t>(slots, 1);
}

std::optional<TaskQueue::iterator> TaskPool::start_sprint(Now now, TaskQueue::iterator first,
                                                          Grants& grants, const LaunchSite& site) {
  const Assignment& leader = first->second.task;
  const Amount cpus = std::max<Amount>(cpus_claimed(*leader.batch), 1);
  const auto starting = 1 + static_cast<std::size_t>(allocator_.find(kCpus)->free() / cpus);
  const std::size_t length =
      std::min({sprints_.longest_row(leader.attempt.job), share_among(busy_slots() + starting),
                queue_.size() / starting});
  const auto second = std::next(first);
  if (length < kFewestInSprint || second == queue_.end() ||
      !Sprints::can_follow(second->second.task, leader) || !can_sprint(leader, allocator_, site)) {
    return std::nullopt;
  }
  Result<pb::Launch> launch = make_launch(leader, allocator_, grants, site);
  if (!launch) return std::nullopt;
  return sprints_.start(now, queue_, first, std::move(grants), *std::move(launch), length, site);
}

void TaskPool::feed_sprints(Instant now, const LaunchSite& site, const std::set<JobId>& held_back) {
  const std::size_t share = share_among(busy_slots());
  sprints_.plan_look(share);
  sprints_.feed(queue_, share, site, [&](const Assignment& task) {
    return has_time_for(now, *task.batch) && !held_back.contains(task.attempt.job);
  });
}

SprintNews TaskPool::on_sprint_end(Now now, SprintId id, const std::vector<Lap>& laps) {
  SprintNews news = sprints_.on_laps(now, id, laps);
  Sprints::Sprint sprint = sprints_.end(id);
  for (; sprint.row.size() > 1; sprint.row.pop_back()) {
    QueuedTask& unreached = sprint.row.back();
    if (sprint.gives_back) {
      returned_.push_back(unreached.task.attempt);
    } else {
      enqueue(now.instant, std::move(unreached), Place::front);
    }
  }
  Assignment& last = sprint.row.front().task;
  const Attempt attempt = last.attempt;
  start_clock(sprint.started, running_[attempt] = {std::move(last), std::move(sprint.grants)});
  if (!sprint.stopped.empty()) stop(now.instant, sprint.stopped);
  for (const auto& [whom, number] : sprint.signals) signal(whom, number);
  return news;
}

}  // namespace towline::core
