// Finds the workers that fail tasks whose siblings succeed elsewhere. docs/bad-days.md has the
// rule.
//
// Siblings are the tasks of one job that ask for the same. All here is soft state: after a restart
// the evidence is gathered anew.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/model/state.hpp"

namespace towline::core {

class Quarantine {
 public:
  struct Verdict {
    WorkerId worker{};
    JobId job{};
    std::string charge;  // Empty for an acquittal: its tasks have failed elsewhere too.
  };

  explicit Quarantine(const State& state) : state_(state) {}

  // Before the result is applied to the state.
  void on_result(Instant now, const WorkerRecord& worker, const pb::Progress& result);
  // For a task that never started: its shape, if it may try another worker at no cost.
  const Shape* claim_move(const WorkerRecord& worker, const pb::Progress& result);
  void on_deadline(Instant now);
  [[nodiscard]] Deadline next_deadline() const { return look_at_; }
  std::vector<Verdict> take_verdicts() { return std::exchange(verdicts_, {}); }

  void forget(JobId job);
  void forget(WorkerId worker);
  [[nodiscard]] bool suspects(WorkerId worker) const;

 private:
  struct Score {
    std::uint64_t successes = 0;
    std::uint64_t failures = 0;
  };

  // Failures in a row.
  struct Streak {
    Instant since;
    TaskId lowest{};
    TaskId highest{};
    std::optional<TaskId> nearest_success;  // Elsewhere, and not below `lowest`.
    std::uint64_t length = 0;
    std::uint64_t refuted = 0;  // They have failed elsewhere too.
    bool is_confirmed = false;  // One has succeeded elsewhere.
    bool has_started_any = false;
    bool is_judged = false;  // It has not grown since the last verdict.
    std::string last_failure;
  };

  struct Trial {
    std::map<WorkerId, Score> scores;
    Score of_the_proven;  // The sum over the workers that have succeeded.
    std::map<WorkerId, Streak> streaks;
    std::set<WorkerId> suspects;  // Their streak is long enough to be looked at.
    std::uint64_t moves = 0;
  };
  using Key = std::pair<JobId, ShapeId>;

  void on_success(const Key& key, Trial& trial, WorkerId worker, TaskId task);
  void on_refuted(JobId job, Trial& trial, WorkerId accused);
  void judge(const Key& key, Trial& trial, WorkerId worker, bool is_running_elsewhere = false);
  [[nodiscard]] bool runs_soundly(const Key& key, const Trial& trial) const;

  const State& state_;
  std::map<Key, Trial> trials_;
  std::vector<Verdict> verdicts_;
  Deadline look_at_;
};

}  // namespace towline::core
