// Knows what really happened, and holds the cluster to its promises at every step:
//
//   1. What the server acknowledged is on disk.
//   2. A running task outlives a broken connection and a server restart.
//   3. A task has exactly one recorded result, and never two live attempts.
//
// Also, no resource is given out twice, and a task runs only after its dependencies. It has
// finished only once its outputs are on disk. Policies has the rules for running again.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/containers.hpp"
#include "core/model/state.hpp"
#include "core/server/outgoing.hpp"
#include "sim/agents.hpp"
#include "sim/ledger.hpp"
#include "sim/policies.hpp"
#include "sim/programs.hpp"
#include "sim/states.hpp"
#include "sim/timeline.hpp"
#include "sim/tree.hpp"

namespace towline::sim {

class Referee {
 public:
  void on_durable(pb::Fact fact);
  void on_server_start() { workers_by_peer_.clear(); }
  void on_server_sends(const core::Outgoing& outgoing);
  void on_worker_sends(Token worker, const pb::FromWorker& message);

  void on_cancel_requested(JobId job);
  // Which cancels the jobs of `towline run`.
  void on_server_stopped() { was_server_stopped_ = true; }
  [[nodiscard]] bool may_be_canceled(JobId job) const;
  // By a cancel, or by too many failures.
  [[nodiscard]] bool may_be_stopped(JobId job) const;
  void check_aborts(const core::Job& job) const;
  void on_said_to_be_over(JobId job) const;
  void on_launch(Token worker, const pb::WorkerConfig& config, const Attempt& attempt,
                 const pb::Launch& launch);
  void on_no_room(const Attempt& attempt) { tasks_[attempt.key()].assignments_allowed += 2; }
  void on_stop(const Attempt& attempt, bool is_excused);
  void on_drained(const Attempt& attempt) {
    if (Run* run = find_in(tasks_.at(attempt.key()).runs, attempt.instance)) run->is_drained = true;
  }
  // Of its worker's end, perhaps, after which a failure is no result.
  void on_warned(const Attempt& attempt) {
    tasks_.at(attempt.key()).runs.at(attempt.instance).may_be_followed = true;
  }
  // With an outcome if it ran to its own end.
  void on_exit(const Attempt& attempt, std::optional<pb::Outcome> outcome);
  // Gives its contact.
  std::string on_agent_start(Token worker, const Attempt& attempt) {
    return agents_.on_start(worker, attempt, unleashed_.contains(worker));
  }
  void on_agent_stop(const Attempt& attempt, bool is_excused) const;
  // It may go on running tasks that the server has given to others.
  void on_worker_unleashed(Token worker) { unleashed_.insert(worker); }
  void on_worker_gone(Token worker) { gone_.insert(worker); }

  [[nodiscard]] const core::State& durable() const { return durable_; }
  [[nodiscard]] int launches_of(TaskKey task) const;
  // Those that stood when it was last assigned.
  [[nodiscard]] const core::State::Cordons& cordons_for(TaskKey task) const {
    return tasks_.at(task).cordons;
  }
  [[nodiscard]] bool is_anything_alive() const { return alive_ > 0 || agents_.alive() > 0; }
  Agents& agents() { return agents_; }
  Programs& programs() { return programs_; }
  // The submitter's files.
  Tree& home() { return home_; }

 private:
  struct Run {
    Token worker{};
    bool is_alive = true;
    bool has_other_nodes = false;
    bool is_streamed = false;
    bool is_drained = false;
    bool was_stopped = false;
    bool may_be_followed = false;  // Whether it is, is for `policies_` to judge.
    std::optional<pb::Outcome> outcome;
  };

  struct Truth {
    std::map<std::uint32_t, Run> runs;  // By instance.
    int assignments_on_disk = 0;
    int assignments_sent = 0;
    int assignments_allowed = 60;  // Beyond one for each launch, which may free units.
    std::optional<pb::TaskInfo> recorded;
    std::vector<TaskId> deps;
    core::State::Cordons cordons;
  };

  void on_submitted(const pb::Fact::Submitted& fact);
  void on_result(const pb::Progress& result);
  void reopen(JobId job, std::optional<WorkerId> only_of);
  void check_stop(const Attempt& attempt, bool is_excused) const;
  void check_deps(TaskKey key);
  void check_result(TaskKey key);
  void check_recorded(WorkerId worker, std::uint64_t number);

  core::State durable_;
  std::map<TaskKey, Truth> tasks_;
  Policies policies_{durable_};
  Programs programs_;
  std::map<JobId, std::uint32_t> alive_by_job_;
  Ledger ledger_;
  Agents agents_;
  Tree home_;
  std::map<std::uint64_t, std::vector<pb::GraphTask>> graphs_;  // By token.
  std::set<JobId> with_max_fails_;
  int launches_ = 0;
  int alive_ = 0;
  std::set<JobId> cancels_;
  bool was_server_stopped_ = false;
  std::set<Token> gone_;
  std::set<Token> unleashed_;
  std::set<std::uint64_t> job_tokens_;
  std::map<core::PeerId, WorkerId> workers_by_peer_;
  std::map<Token, std::multimap<std::uint64_t, Attempt>> unrecorded_;
};

}  // namespace towline::sim
