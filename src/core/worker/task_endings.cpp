// How a worker warns its tasks and ends them.
#include <algorithm>

#include "base/containers.hpp"
#include "core/cards/terms.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/model/policy.hpp"
#include "core/model/summaries.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {
namespace {

constexpr Duration kLongestListening = 1s;

// Any other gets SIGINT and a second, as in hq.
bool says_how_to_stop(const pb::TaskSpec& task) {
  return !task.has_lease() && (task.policy().stop_signal() != 0 || task.terms().has_grace());
}

Deadline time_limit_of(const pb::TaskSpec& task, Instant started) {
  return task.time_limit() > 0 ? started + span_from(task.time_limit()) : Deadline{};
}

}  // namespace

void TaskPool::stop(Instant now, Running& running, pb::Outcome::Kind why) {
  if (running.stopped_as == pb::Outcome::STOPPED) return;
  if (running.outcome && doubt_about(running) == 0s) return;
  if (!running.stopped_as && !running.outcome) {
    if (!says_how_to_stop(running.task.spec())) {
      stops_.push_back(running.task.attempt);
    } else if (!running.grace_ends_at) {
      begin_grace(now, running, kSigInt, "");
    }
  }
  running.stopped_as = why;
}

void TaskPool::drain(Instant now, const Attempt& attempt, std::string why) {
  Running* running = find_in(running_, attempt);
  if (running == nullptr || running->outcome || running->stopped_as || running->why_drained) return;
  if (running->to_begin) return withdraw(now, attempt);
  running->why_drained = why;
  begin_grace(now, *running, kSigTerm, std::move(why));
}

void TaskPool::begin_grace(Instant now, Running& running, std::uint32_t usual_signal,
                           std::string why) {
  const pb::TaskSpec& spec = running.task.spec();
  const Instant end = now + (is_hurried_ ? std::min(grace_of(spec), kStopGrace) : grace_of(spec));
  running.grace_ends_at = end;
  if (says_how_to_stop(spec)) last_grace_end_ = std::max(last_grace_end_, end);
  grace_ends_.set(running.task.attempt, end);
  ledger_.on_draining(running.task.attempt);
  const std::uint32_t own = spec.policy().stop_signal();
  drain_orders_.push_back(
      {running.task.attempt, false, std::move(why), own != 0 ? own : usual_signal});
}

void TaskPool::hurry(Instant now) {
  is_hurried_ = true;
  last_grace_end_ = std::min(last_grace_end_, now + kStopGrace);
  for (auto& [attempt, running] : running_) {
    if (!grace_ends_.contains(attempt) || running.grace_ends_at <= now + kStopGrace) continue;
    running.grace_ends_at = now + kStopGrace;
    grace_ends_.set(attempt, now + kStopGrace);
  }
}

void TaskPool::signal(const Attempt& attempt, std::uint32_t signal) {
  const Running* running = find_in(running_, attempt);
  if (running != nullptr && !running->outcome && !running->to_begin) {
    signals_.push_back({attempt, signal});
  }
  if (auto* sprint = sprints_.cut_with(attempt)) sprint->signals.emplace_back(attempt, signal);
}

void TaskPool::end_by(Instant when) {
  ends_at_ = earliest({ends_at_, when});
  for (const auto& [attempt, running] : running_) {
    if (!running.outcome && !running.to_begin && !running.was_warned) plan_warning(running);
  }
}

void TaskPool::plan_warning(const Running& running) {
  const pb::TaskSpec& spec = running.task.spec();
  if (spec.policy().warn_signal() == 0) return;
  if (const Deadline end = earliest({time_limit_of(spec, running.started.instant), ends_at_})) {
    warnings_.set(running.task.attempt, *end - span_from(spec.policy().warn_lead()));
  }
}

// A worker that comes late has not been listening, and the task may have ended in time. So it first
// listens for as long again.
void TaskPool::enforce_limit(Instant now, Running& running) {
  const Duration lateness =
      now - time_limit_of(running.task.spec(), running.started.instant).value();
  if (lateness > 0s && !std::exchange(running.was_listened_for, true)) {
    return time_limits_.set(running.task.attempt, now + std::min(lateness, kLongestListening));
  }
  stop(now, running, pb::Outcome::TIMED_OUT);
}

void TaskPool::enforce_endings(Instant now) {
  while (const auto attempt = warnings_.take_due(now)) {
    Running& running = running_.at(*attempt);
    if (running.stopped_as || running.why_drained) continue;
    running.was_warned = true;
    signal(*attempt, running.task.spec().policy().warn_signal());
  }
  while (const auto attempt = time_limits_.take_due(now)) enforce_limit(now, running_.at(*attempt));
  while (const auto attempt = grace_ends_.take_due(now)) drain_orders_.push_back({*attempt, true});
}

// A task that exits with 0 because it was told to stop has not finished its work.
pb::Outcome TaskPool::outcome_of(const Running& ended) const {
  const pb::TaskSpec& spec = ended.task.spec();
  const pb::Outcome& own = ended.outcome.value();
  const bool goes_on_later = asks_for_requeue(spec.policy(), own);
  if (ended.stopped_as == pb::Outcome::TIMED_OUT && goes_on_later) return own;
  if (ended.stopped_as) return make_outcome(*ended.stopped_as);
  if (ended.why_drained) return make_outcome(pb::Outcome::STOPPED, 0, *ended.why_drained);
  const Deadline limit = time_limit_of(spec, ended.started.instant);
  const bool was_warned_of_our_end = ended.was_warned && ends_at_ && (!limit || *ends_at_ < *limit);
  if (!was_warned_of_our_end || is_success(own) || goes_on_later) return own;
  const auto warning = static_cast<int>(spec.policy().warn_signal());
  const bool is_unprepared = own.kind() == pb::Outcome::SIGNALED && own.code() == warning;
  return make_outcome(pb::Outcome::STOPPED, is_unprepared ? warning : 0,
                      fmt::format("its worker was about to end ({})", explain(own)));
}

}  // namespace towline::core
