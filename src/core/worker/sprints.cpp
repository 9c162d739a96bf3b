#include "core/worker/sprints.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/successes.hpp"
#include "core/worker/follower.hpp"
#include "core/worker/reporter.hpp"

namespace towline::core {
namespace {

// Enough to run on until the server has answered the news of a look.
constexpr Duration kLinedUp = 2 * kLongestUnseen;
constexpr Duration kShortestUnseen = 10ms;
constexpr std::size_t kMostPaces = 1024;

Duration mean_of(const std::vector<Lap>& laps) {
  Duration sum{};
  for (const Lap& lap : laps) sum += lap.ran_for;
  return sum / std::max<Duration::rep>(std::ssize(laps), 1);
}

std::size_t laps_within(Duration span, Duration lap) {
  return static_cast<std::size_t>(span / std::max<Duration>(lap, 1us));
}

}  // namespace

bool is_lap(const pb::Outcome& outcome, Duration ran_for) {
  return is_success(outcome) && !outcome.hit_bystander() && ran_for < kLongestLap;
}

void Sprints::on_result(JobId job, const pb::Outcome& outcome, Duration ran_for) {
  if (is_lap(outcome, ran_for)) return note_lap(job, ran_for);
  paces_.erase(job);
}

void Sprints::note_lap(JobId job, Duration ran_for) {
  if (paces_.size() >= kMostPaces) paces_.clear();
  Pace& pace = paces_.try_emplace(job, ran_for).first->second;
  pace = {((7 * pace.lap) + ran_for) / 8, pace.streak + 1};
}

// No more than its streak, since the tasks that a sprint does not reach have been prepared in vain.
std::size_t Sprints::longest_row(JobId job) const {
  const Pace* pace = find_in(paces_, job);
  if (pace == nullptr) return 0;
  return std::min({kMostInSprint, 1 + laps_within(kLinedUp, pace->lap), pace->streak});
}

bool Sprints::can_follow(const Assignment& next, const Assignment& leader) {
  return next.batch->is_ahead && !next.is_on_probation() &&
         next.attempt.job == leader.attempt.job && next.batch->spec == leader.batch->spec &&
         next.batch->variant_number == leader.batch->variant_number;
}

TaskQueue::iterator Sprints::start(Now now, TaskQueue& queue, TaskQueue::iterator first,
                                   Grants grants, pb::Launch launch, std::size_t length,
                                   const LaunchSite& site) {
  if (sprints_.empty()) looked_at_ = now.instant;
  const SprintId id = last_id_ = successor(last_id_);
  const Attempt attempt = first->second.task.attempt;
  Sprint& sprint = sprints_[id] = {.started = now, .grants = std::move(grants)};
  sprint.row.push_back({std::move(first->second)});
  sprint_of_[attempt] = id;
  auto next = queue.erase(first);
  launch.set_begins_sprint(true);
  orders_.starts.push_back({attempt, std::move(launch), line_up(id, queue, next, length, site)});
  return next;
}

void Sprints::feed(TaskQueue& queue, std::size_t share, const LaunchSite& site,
                   const std::function<bool(const Assignment&)>& may_start) {
  for (const auto& [id, sprint] : sprints_) {
    if (queue.empty() || sprint.is_cut || !may_start(sprint.leader())) continue;
    const std::size_t length = std::min(share, longest_row(sprint.leader().attempt.job));
    auto head = queue.begin();
    SprintLineup lineup = line_up(id, queue, head, length, site);
    if (!lineup.attempts.empty()) orders_.lineups.push_back(std::move(lineup));
  }
}

SprintLineup Sprints::line_up(SprintId id, TaskQueue& queue, TaskQueue::iterator& next,
                              std::size_t length, const LaunchSite& site) {
  Sprint& sprint = sprints_.at(id);
  SprintLineup lineup{id};
  for (; next != queue.end() && sprint.row.size() < length; next = queue.erase(next)) {
    const Assignment& task = next->second.task;
    const bool is_likely_to_fit = sprint.bytes + sprint.row.back().bytes <= kMostSprintBytes;
    if (!is_likely_to_fit || !can_follow(task, sprint.leader())) break;
    const std::size_t before = lineup.followers.size();
    append_follower(lineup.followers, task, site);
    const std::size_t bytes = lineup.followers.size() - before;
    if (sprint.bytes + bytes > kMostSprintBytes) {
      lineup.followers.resize(before);
      break;
    }
    lineup.attempts.push_back(task.attempt);
    sprint_of_[task.attempt] = id;
    sprint.bytes += bytes;
    sprint.row.push_back({std::move(next->second), bytes});
  }
  return lineup;
}

SprintNews Sprints::on_laps(Now now, SprintId id, const std::vector<Lap>& laps) {
  Sprint& sprint = sprints_.at(id);
  const JobId job = sprint.leader().attempt.job;
  const Duration mean = mean_of(laps);  // The last few alone would make the pace jump.
  SprintNews news;
  for (const Lap& lap : laps) {
    const Attempt attempt = sprint.leader().attempt;
    append(news.laps, {attempt, sprint.started.wall, lap.ran_for, lap.cpu_seconds, lap.peak_kib});
    note_lap(job, mean);
    sprint_of_.erase(attempt);
    sprint.bytes -= sprint.row.front().bytes;
    sprint.row.pop_front();
    // The wall clock may be set during a sprint, which can last for days.
    const Instant ended = std::min(now.instant, sprint.started.instant + lap.ran_for);
    sprint.started = {ended, now.wall - (now.instant - ended)};
  }
  if (!laps.empty()) news.start = make_progress(sprint.leader().attempt, sprint.started.wall);

  // Other slots and workers should have the tasks that it will not reach soon.
  const Pace* pace = find_in(paces_, job);
  const bool has_slowed =
      pace != nullptr && sprint.row.size() > 1 + laps_within(2 * kLinedUp, pace->lap);
  if (has_slowed || now.instant - sprint.started.instant >= kLongestLap) cut(id);
  return news;
}

Sprints::Sprint Sprints::end(SprintId id) {
  Sprint sprint = std::move(sprints_.extract(id).mapped());
  for (const Runner& each : sprint.row) sprint_of_.erase(each.task.attempt);
  std::erase(cuts_, id);
  return sprint;
}

Sprints::Sprint* Sprints::cut_with(const Attempt& attempt) {
  const SprintId* id = find_in(sprint_of_, attempt);
  if (id == nullptr) return nullptr;
  cut(*id);
  return &sprints_.at(*id);
}

void Sprints::cut(SprintId id) {
  if (!std::exchange(sprints_.at(id).is_cut, true)) cuts_.push_back(id);
}

void Sprints::plan_look(std::size_t share) {
  look_after_ = kLongestUnseen;
  for (const auto& [id, sprint] : sprints_) {
    const Pace* pace = find_in(paces_, sprint.leader().attempt.job);
    if (pace == nullptr) continue;
    const Duration stock = pace->lap * static_cast<Duration::rep>(share);
    look_after_ = std::clamp(stock / 2, kShortestUnseen, look_after_);
  }
}

void Sprints::on_deadline(Instant now) {
  if (!is_due(next_deadline(), now)) return;
  looked_at_ = now;
  orders_.looks = true;
}

Deadline Sprints::next_deadline() const {
  return sprints_.empty() ? Deadline{} : looked_at_ + look_after_;
}

std::vector<Attempt> Sprints::attempts() const {
  std::vector<Attempt> attempts;
  attempts.reserve(sprint_of_.size());
  for (const auto& [attempt, id] : sprint_of_) attempts.push_back(attempt);
  return attempts;
}

const Assignment& Sprints::task_of(const Attempt& attempt) const {
  const auto is_it = [&](const Runner& each) { return each.task.attempt == attempt; };
  return std::ranges::find_if(sprints_.at(sprint_of_.at(attempt)).row, is_it)->task;
}

}  // namespace towline::core
