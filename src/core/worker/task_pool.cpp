#include "core/worker/task_pool.hpp"

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"
#include "core/worker/reporter.hpp"

namespace towline::core {
namespace {

// Well over what the planner means to queue, so that only a wrong guess is corrected.
constexpr Duration kLongestInQueue = 400ms;
constexpr Duration kSweepInterval = 100ms;
constexpr Duration kRest = 1s;

// When a manager or a shutdown signals a whole node, tasks can die before their worker hears. Such
// an end is no failure, so it is doubted for this long, in case the worker is next.
constexpr Duration kDoubt = 500ms;
constexpr int kRunTimePerDoubt = 20;
static_assert(kLongestLap <= kRunTimePerDoubt * 1ms, "a lap cannot be doubted");

// A multi-node task can fail in any way because another of its nodes heard first.
bool is_doubtful(const Assignment& task, const pb::Outcome& outcome) {
  if (task.batch->nodes.size() > 1 && !is_success(outcome)) return true;
  constexpr std::array kHupIntKillTerm{1, 2, 9, 15};
  const int by_a_shell = outcome.kind() == pb::Outcome::EXITED ? 128 : 0;
  const bool has_code = by_a_shell != 0 || outcome.kind() == pb::Outcome::SIGNALED;
  return outcome.hit_bystander() || outcome.kind() == pb::Outcome::UNSUPERVISED ||
         (has_code && std::ranges::count(kHupIntKillTerm, outcome.code() - by_a_shell) > 0);
}

}  // namespace

TaskPool::TaskPool(Instant now, const pb::WorkerConfig& config, Deadline ends_at)
    : allocator_(hardware_of(config)),
      ledger_(now, config.cards()),
      ends_at_(ends_at),
      is_under_manager_(config.manager() != pb::WorkerConfig::NO_MANAGER) {}

void TaskPool::enqueue(Instant now, const pb::ToWorker::Assign& assign,
                       std::shared_ptr<const pb::TaskSpec> spec) {
  std::shared_ptr<const Batch> batch;
  Variants variants = spec ? variants_of(*spec) : Variants{};
  if (assign.variant() < variants.size()) {
    pb::Variant& variant = variants[assign.variant()];
    if (auto claims = allocator_.claims_of(variant)) {
      Batch made{std::move(spec),    assign.variant(),
                 std::move(variant), *std::move(claims),
                 assign.is_ahead(),  {assign.hostnames().begin(), assign.hostnames().end()},
                 assign.nodes()};
      if (take_cards(assign, made)) batch = std::make_shared<const Batch>(std::move(made));
    }
  }
  for (const pb::ToWorker::Assign::Task& task : assign.tasks()) {
    const Attempt attempt{JobId{assign.job()}, TaskId{task.id()}, task.instance()};
    // Only a server that lost part of its journal does this. It will hear how the attempt ends.
    if (is_running(attempt)) continue;
    if (batch && has_time_for(now, *batch)) {
      auto entry = task.has_entry() ? std::optional{task.entry()} : std::nullopt;
      enqueue(now, {{attempt, batch, std::move(entry), task.keeps_last_output()}, now});
    } else {
      returned_.push_back(attempt);
    }
  }
  sprints_.cut_if([&](const Sprints::Sprint& sprint) {
    return batch && batch->spec->priority() > sprint.leader().spec().priority();
  });
}

Amount TaskPool::cpus_claimed(const Batch& batch) const {
  for (const Claim& claim : batch.claims) {
    if (allocator_.stock(claim.resource).name() == kCpus) return claim.amount;
  }
  return 0;
}

void TaskPool::enqueue(Instant now, QueuedTask queued, Place place) {
  const Assignment& task = queued.task;
  const Amount cpus = cpus_claimed(*task.batch);
  fewest_cpus_ = queue_.empty() ? cpus : std::min(fewest_cpus_, cpus);
  const QueueRank rank{task.spec().priority(), !task.batch->is_ahead};
  const auto at = place == Place::front ? queue_.lower_bound(rank) : queue_.upper_bound(rank);
  queue_.emplace_hint(at, rank, std::move(queued));
  if (!sweep_at_) sweep_at_ = now + kLongestInQueue;
}

bool TaskPool::has_time_for(Instant now, const Batch& batch) const {
  return !ends_at_ || now + time_needed(batch.spec->policy(), batch.variant) <= *ends_at_;
}

std::vector<TaskPool::Start> TaskPool::start_tasks(Now now, const LaunchSite& site,
                                                   const std::set<JobId>& held_back) {
  std::vector<Start> starts;
  const Stock* cpus = allocator_.find(kCpus);
  if (resting_until_ || cpus == nullptr) return starts;
  for (auto next = queue_.begin(); next != queue_.end() && cpus->free() >= fewest_cpus_;) {
    Assignment& task = next->second.task;
    const Batch& batch = *task.batch;
    const bool is_its_turn =
        allocator_.has_free_amounts(batch.claims) && !held_back.contains(task.attempt.job);
    const bool has_time = has_time_for(now.instant, batch);
    auto grants = is_its_turn && has_time ? allocate(now, batch) : std::nullopt;
    if (const auto after = grants ? start_sprint(now, next, *grants, site) : std::nullopt) {
      next = *after;
      continue;
    }
    if (grants) {
      auto started = start(now, std::move(task), *std::move(grants), site);
      if (started) starts.push_back(*std::move(started));
    } else if (!has_time || (is_its_turn && !batch.is_ahead)) {
      returned_.push_back(task.attempt);  // The server counted on it to start at once.
    } else {
      ++next;
      continue;
    }
    next = queue_.erase(next);
  }
  feed_sprints(now.instant, site, held_back);
  return starts;
}

std::optional<TaskPool::Start> TaskPool::start(Now now, Assignment task, Grants grants,
                                               const LaunchSite& site) {
  const Attempt attempt = task.attempt;
  // An attempt can come here twice, and its first folder may still be on its way out.
  if (!site.prefixes.folder.empty() && !task.spec().has_lease()) {
    task.folder = fmt::format("{}{}.{}", site.prefixes.folder, name_of(attempt), ++folders_);
  }
  Result<pb::Launch> launch = make_launch(task, allocator_, grants, site);
  Running& running = running_[attempt] = {std::move(task), std::move(grants), now};
  enter_terms(now, running);
  if (!launch) {
    fail_to_begin(now, attempt, launch.error());
  } else if (running.task.folder.empty()) {
    start_clock(now, running);
    return Start{attempt, *std::move(launch)};
  } else {
    running.to_begin = *std::move(launch);
    unfurnished_.push_back(attempt);
  }
  return std::nullopt;
}

void TaskPool::start_clock(Now now, Running& running) {
  running.started = now;
  const Duration limit = span_from(running.task.spec().time_limit());
  if (limit > 0s) time_limits_.set(running.task.attempt, now.instant + limit);
  plan_warning(running);
}

TaskPool::Start TaskPool::begin(Now now, const Attempt& attempt) {
  Running& running = running_.at(attempt);
  start_clock(now, running);
  return {attempt, std::exchange(running.to_begin, std::nullopt).value()};
}

void TaskPool::fail_to_begin(Now now, const Attempt& attempt, const Error& why) {
  running_.at(attempt).started = now;
  running_.at(attempt).to_begin.reset();
  on_exit(now.instant, attempt, not_started(why));
}

void TaskPool::withdraw(Instant now, const Attempt& attempt) {
  release(now, attempt);
  returned_.push_back(attempt);
  withdrawn_.push_back(attempt);
}

void TaskPool::on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome) {
  Running& running = running_.at(attempt);
  time_limits_.erase(attempt);
  warnings_.erase(attempt);
  grace_ends_.erase(attempt);
  if (outcome.kind() == pb::Outcome::NO_ROOM && !running.stopped_as && !running.why_drained) {
    resting_until_ = now + kRest;
    return enqueue(now, {release(now, attempt).task, now});
  }
  running.ran_for = now - running.started.instant;
  running.outcome = std::move(outcome);
  certain_at_.set(attempt, running.stopped_as ? now : now + doubt_about(running));
}

// A task that catches a manager's signal, or whose child dies of it, can exit with any code, even
// 0. So there every end is doubted, but not for so long that short tasks would be slowed much.
Duration TaskPool::doubt_about(const Running& ended) const {
  if (ended.why_drained || ended.task.spec().has_lease()) return {};
  if (is_doubtful(ended.task, ended.outcome.value())) return kDoubt;
  if (!is_under_manager_) return {};
  return std::chrono::floor<std::chrono::milliseconds>(
      std::min(kDoubt, ended.ran_for / kRunTimePerDoubt));
}

std::optional<pb::Progress> TaskPool::take_result(Instant now) {
  // A worker that was frozen has not been listening, so its doubts start over.
  while (const auto overdue = certain_at_.take_due(now - (kDoubt / 2))) {
    certain_at_.set(*overdue, now + doubt_about(running_.at(*overdue)));
  }
  const auto attempt = certain_at_.take_due(now);
  if (!attempt) return std::nullopt;
  const Running ended = release(now, *attempt);
  resting_until_.reset();  // It has made room.
  sprints_.on_result(attempt->job, ended.outcome.value(), ended.ran_for);
  pb::Progress result = make_progress(*attempt, ended.started.wall);
  result.set_ran_for(ended.ran_for.count());
  *result.mutable_outcome() = outcome_of(ended);
  result.mutable_outcome()->clear_usage();
  if (ended.outcome.value().has_usage()) *result.mutable_usage() = ended.outcome.value().usage();
  return result;
}

TaskPool::Running TaskPool::release(Instant now, const Attempt& attempt) {
  ledger_.on_ended(now, attempt);
  window_looks_.erase(attempt);
  Running running = std::move(running_.extract(attempt).mapped());
  allocator_.release(running.task.batch->claims, running.grants);
  return running;
}

template <class Predicate>
void TaskPool::return_if(const Predicate& predicate) {
  std::erase_if(queue_, [&](const auto& entry) {
    const bool matches = predicate(entry.second);
    if (matches) returned_.push_back(entry.second.task.attempt);
    return matches;
  });
}

void TaskPool::stop(Instant now, const std::set<Attempt>& attempts) {
  for (const Attempt& attempt : attempts) {
    if (Sprints::Sprint* sprint = sprints_.cut_with(attempt)) sprint->stopped.insert(attempt);
    Running* running = find_in(running_, attempt);
    if (running == nullptr) continue;
    if (running->task.spec().has_lease() || running->to_begin) {
      drain(now, attempt, "it was released");
    } else {
      stop(now, *running, pb::Outcome::STOPPED);
    }
  }
  return_if([&](const QueuedTask& queued) { return attempts.contains(queued.task.attempt); });
}

void TaskPool::clear_queue(JobId job) {
  sprints_.cut_if([&](Sprints::Sprint& sprint) {
    return sprint.gives_back |= job == JobId{} || sprint.leader().attempt.job == job;
  });
  return_if(
      [&](const QueuedTask& queued) { return job == JobId{} || queued.task.attempt.job == job; });
}

void TaskPool::fail(Instant now, const Attempt& attempt, pb::Outcome::Kind why) {
  stop(now, running_.at(attempt), why);
}

void TaskPool::stop_running(Instant now, bool only_relayed) {
  for (auto next = running_.begin(); next != running_.end();) {
    Running& running = (next++)->second;
    if (running.to_begin) {
      withdraw(now, Attempt{running.task.attempt});
    } else if (!only_relayed || is_relayed(running.task.spec())) {
      stop(now, running, pb::Outcome::STOPPED);
    }
  }
  if (only_relayed) return;
  for (const Attempt& attempt : sprints_.attempts()) {
    sprints_.cut_with(attempt)->stopped.insert(attempt);
  }
}

Deadline TaskPool::next_deadline() const {
  return earliest({time_limits_.next(), certain_at_.next(), sweep_at_, resting_until_,
                   window_looks_.next(), grace_ends_.next(), warnings_.next(),
                   sprints_.next_deadline(), ledger_.next_deadline()});
}

void TaskPool::on_deadline(Now now) {
  enforce_terms(now);
  enforce_endings(now.instant);
  sprints_.on_deadline(now.instant);
  if (is_due(resting_until_, now.instant)) resting_until_.reset();
  if (!is_due(sweep_at_, now.instant)) return;
  return_if(
      [&](const QueuedTask& queued) { return now.instant - queued.since >= kLongestInQueue; });
  sweep_at_ = queue_.empty() ? Deadline{} : now.instant + kSweepInterval;
}

bool TaskPool::is_running(const Attempt& attempt) const {
  return running_.contains(attempt) || sprints_.has(attempt);
}

const Assignment& TaskPool::task_of(const Attempt& attempt) const {
  return sprints_.has(attempt) ? sprints_.task_of(attempt) : running_.at(attempt).task;
}

std::vector<Attempt> TaskPool::attempts() const {
  std::vector<Attempt> attempts = sprints_.attempts();
  attempts.reserve(attempts.size() + queue_.size() + running_.size());
  for (const auto& [rank, queued] : queue_) attempts.push_back(queued.task.attempt);
  for (const auto& [attempt, task] : running_) attempts.push_back(attempt);
  return attempts;
}

std::vector<pb::Progress> TaskPool::starts() const {
  std::vector<pb::Progress> starts;
  starts.reserve(running_.size());
  for (const auto& [attempt, task] : running_) {
    if (!task.to_begin) starts.push_back(make_progress(attempt, task.started.wall));
  }
  for (const auto& [id, sprint] : sprints_.all()) {
    starts.push_back(make_progress(sprint.leader().attempt, sprint.started.wall));
  }
  return starts;
}

}  // namespace towline::core
