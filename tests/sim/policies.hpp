// Holds the server to what users have asked for. It counts failures by itself, from the journal:
//
//   - A program that has failed runs again only if its policy or `job retry` says so, or for free
//     if its worker was benched. It gets all its retries and no more, each after its delay.
//   - No task is given out while its job is held, is at its --max-running, or awaits another.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/model/state.hpp"
#include "launch.pb.h"

namespace towline::sim {

class Policies {
 public:
  explicit Policies(const core::State& durable) : durable_(durable) {}

  // Before it is applied.
  void on_durable(const pb::Fact& fact);
  // For a task that the journal has just come to show as failed.
  void check_failed(const core::Job& job, core::Place place);
  // `alive` counts the job's processes, with this one.
  void on_launch(const pb::WorkerConfig& worker, const Attempt& attempt, const pb::Launch& launch,
                 std::uint32_t alive);

 private:
  struct Failure {
    WorkerId worker{};
    WallTime time;
    pb::Outcome outcome;
    pb::Policy policy;
  };

  // Since the last `job retry`.
  struct Record {
    std::uint32_t round = 0;
    std::vector<Failure> failures;
    std::uint64_t memory_limit = 0;  // Of the last launch.
    std::uint64_t too_little_memory = 0;
  };

  Record& record_of(const core::Job& job, TaskId task);
  void on_failure(WorkerId worker, const pb::Progress& result, WallTime time);
  void check_gate(const core::Job& job, std::uint64_t tasks) const;
  void check_rerun(TaskKey task, const Record& record, WallTime time) const;

  const core::State& durable_;
  std::map<TaskKey, Record> records_;
  std::set<WorkerId> benched_;                   // At any time.
  std::map<JobId, std::uint32_t> most_running_;  // Of the jobs that have always had a limit.
};

}  // namespace towline::sim
