#include "core/schedule/quarantine.hpp"

#include <algorithm>
#include <cmath>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/policy.hpp"
#include "core/model/summaries.hpp"

namespace towline::core {
namespace {

constexpr std::uint64_t kShortestStreak = 3;
// How unlikely a streak must be, at the rate at which the other workers fail. A million tasks of
// which some fail by chance must not bench anybody.
constexpr double kChanceOfStreak = 1e-7;
// Less will do where nothing has started, since those tasks lose nothing by another try.
constexpr double kChanceOfFalseStarts = 1e-2;
constexpr std::uint64_t kFalseStartsOfTheProven = 32;
// A worker that cannot start the program gets through a whole array before a sibling has ended.
constexpr Duration kSoundStart = 2s;
constexpr std::size_t kQuotedBytes = 200;
// These keep their job alive until a bench brings back the rest, and a misspelt program in a large
// array does not fail twice over.
constexpr std::uint64_t kMostMoves = 64;

WorkerId failed_before_on(const Job& job, TaskId task) {
  const pb::Reruns* reruns = find_in(job.reruns, task);
  if (reruns == nullptr || reruns->past().empty()) return {};
  const pb::PastAttempt& last = *reruns->past().rbegin();
  const bool has_failed = last.sequel() == pb::PastAttempt::RETRIED ||
                          last.sequel() == pb::PastAttempt::PARDONED ||
                          last.sequel() == pb::PastAttempt::MOVED;
  return has_failed ? WorkerId{last.worker()} : WorkerId{};
}

}  // namespace

void Quarantine::on_result(Instant now, const WorkerRecord& worker, const pb::Progress& result) {
  const Attempt attempt = attempt_from(result.attempt());
  const Holding* holding = worker.held.find(attempt.key());
  if (holding == nullptr) return;
  const Shape& shape = *holding->use.shape;
  const pb::Outcome& outcome = result.outcome();
  if (shape.is_lease() || shape.is_multi_node()) return;
  if (!is_success(outcome) && !may_be_the_workers_fault(shape.policy, outcome)) return;

  const Key key{attempt.job, shape.kin};
  Trial& trial = trials_[key];
  const WorkerId earlier = failed_before_on(state_.jobs().at(attempt.job), attempt.task);
  if (is_success(outcome)) {
    if (Streak* theirs = find_in(trial.streaks, earlier)) theirs->is_confirmed = true;
    return on_success(key, trial, worker.id, attempt.task);
  }
  Score& score = trial.scores[worker.id];
  ++score.failures;
  if (score.successes > 0) ++trial.of_the_proven.failures;
  if (earlier == worker.id) return;
  if (earlier != WorkerId{}) {
    // Two workers that fail all they get must not clear each other.
    const bool is_credible = score.successes > 0 || !trial.suspects.contains(worker.id);
    if (is_credible) on_refuted(attempt.job, trial, earlier);
    return;
  }

  Streak& streak = trial.streaks.try_emplace(worker.id, Streak{now, attempt.task}).first->second;
  streak.lowest = std::min(streak.lowest, attempt.task);
  streak.highest = std::max(streak.highest, attempt.task);
  streak.has_started_any |= outcome.kind() != pb::Outcome::NOT_STARTED;
  streak.is_judged =
      worker.is_benched() || std::ranges::any_of(verdicts_, [&](const Verdict& each) {
        return each.worker == worker.id && each.job == attempt.job && !each.charge.empty();
      });
  streak.last_failure = head(explain(outcome), kQuotedBytes);
  if (++streak.length < kShortestStreak) return;
  trial.suspects.insert(worker.id);
  if (!streak.has_started_any && !look_at_) look_at_ = now + kSoundStart;
  judge(key, trial, worker.id);
}

const Shape* Quarantine::claim_move(const WorkerRecord& worker, const pb::Progress& result) {
  const Attempt attempt = attempt_from(result.attempt());
  if (worker.is_benched() || !worker.holds(attempt) || !state_.find_active(attempt)) {
    return nullptr;
  }
  const Job& job = state_.jobs().at(attempt.job);
  const Shape& shape = *worker.held.at(attempt.key()).use.shape;
  if (shape.is_lease() || shape.is_multi_node() ||
      failed_before_on(job, attempt.task) != WorkerId{} ||
      job.lot_at(job.find(attempt.task).value()).never_restart) {
    return nullptr;
  }
  return trials_[{attempt.job, shape.kin}].moves++ < kMostMoves ? &shape : nullptr;
}

void Quarantine::on_success(const Key& key, Trial& trial, WorkerId worker, TaskId task) {
  Score& score = trial.scores[worker];
  if (score.successes++ == 0) trial.of_the_proven.failures += score.failures;
  ++trial.of_the_proven.successes;
  if (trial.streaks.erase(worker) > 0) trial.suspects.erase(worker);
  for (const WorkerId suspect : trial.suspects) {
    Streak& streak = trial.streaks.at(suspect);
    if (task >= streak.lowest) {
      streak.nearest_success = std::min(task, streak.nearest_success.value_or(task));
    }
    judge(key, trial, suspect);
  }
}

void Quarantine::on_refuted(JobId job, Trial& trial, WorkerId accused) {
  Streak* streak = find_in(trial.streaks, accused);
  if (streak == nullptr || ++streak->refuted < kShortestStreak || streak->is_confirmed) return;
  if (streak->is_judged) verdicts_.push_back({accused, job});
  trial.streaks.erase(accused);
  trial.suspects.erase(accused);
}

void Quarantine::judge(const Key& key, Trial& trial, WorkerId worker, bool is_running_elsewhere) {
  Streak& streak = trial.streaks.at(worker);
  const Score own = trial.scores.at(worker);
  Score others = trial.of_the_proven;
  others.successes -= own.successes;
  if (own.successes > 0) others.failures -= own.failures;
  if (is_running_elsewhere) ++others.successes;
  if (streak.is_judged || others.successes == 0) return;

  const bool cannot_start =
      !streak.has_started_any && (own.successes == 0 || streak.length >= kFalseStartsOfTheProven);
  // Bad inputs come in runs, and a worker is given runs.
  const bool is_no_run =
      streak.is_confirmed || (streak.nearest_success && *streak.nearest_success <= streak.highest);
  const double rate = static_cast<double>(others.failures + 1) /
                      static_cast<double>(others.successes + others.failures + 2);
  const double chance =
      std::pow(rate, static_cast<double>(streak.length - std::min(streak.length, streak.refuted)));
  if (cannot_start ? chance >= kChanceOfFalseStarts : chance >= kChanceOfStreak || !is_no_run) {
    return;
  }
  streak.is_judged = true;
  verdicts_.push_back(
      {worker, key.first,
       fmt::format("it failed {} tasks of job {} in a row, whose siblings {} elsewhere ({})",
                   streak.length, raw(key.first), is_running_elsewhere ? "run" : "succeed",
                   streak.last_failure)});
}

void Quarantine::on_deadline(Instant now) {
  if (!is_due(look_at_, now)) return;
  look_at_.reset();
  for (auto& [key, trial] : trials_) {
    const bool is_sound = !trial.suspects.empty() && runs_soundly(key, trial);
    for (const WorkerId suspect : trial.suspects) {
      const Streak& streak = trial.streaks.at(suspect);
      if (streak.has_started_any || streak.is_judged) continue;
      if (is_sound && now >= streak.since + kSoundStart) judge(key, trial, suspect, true);
      look_at_ = now + kSoundStart;
    }
  }
}

// Whether one of these siblings runs on a worker whose last has not failed.
bool Quarantine::runs_soundly(const Key& key, const Trial& trial) const {
  for (const WorkerId id : state_.jobs().at(key.first).holders) {
    if (trial.streaks.contains(id)) continue;
    const WorkerRecord& worker = state_.workers().at(id);
    for (const Attempt& attempt : worker.attempts_of(key.first)) {
      if (worker.held.at(attempt.key()).use.shape->kin == key.second &&
          state_.find(attempt.key()).value().state == pb::RUNNING) {
        return true;
      }
    }
  }
  return false;
}

void Quarantine::forget(JobId job) {
  trials_.erase(trials_.lower_bound({job, {}}), trials_.upper_bound({job, ShapeId{UINT64_MAX}}));
}

void Quarantine::forget(WorkerId worker) {
  for (auto& [key, trial] : trials_) {
    trial.streaks.erase(worker);
    trial.suspects.erase(worker);
  }
}

bool Quarantine::suspects(WorkerId worker) const {
  return std::ranges::any_of(
      trials_, [&](const auto& entry) { return entry.second.suspects.contains(worker); });
}

}  // namespace towline::core
