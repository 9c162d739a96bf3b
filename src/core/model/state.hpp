// Everything that the server must not forget. It changes only in apply(), live and on replay.
//
// apply() accepts any fact in any state. A repeated report changes nothing, and a journal with a
// hole in it still gives a state that is consistent in itself.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/model/job.hpp"
#include "core/model/worker_record.hpp"
#include "journal.pb.h"

namespace towline::core {

// A job's place in the queue: by priority, and then first come, first served.
struct Rank {
  std::int64_t negated_priority = 0;
  JobId job{};

  auto operator<=>(const Rank&) const = default;
};

// The jobs that have waiting tasks, in classes by the cpus that each task asks for.
using ReadyQueue = std::map<std::uint32_t, std::set<Rank>>;

class State {
 public:
  // Takes the fact by value because a job's entries can be large.
  void apply(pb::Fact fact);

  [[nodiscard]] const std::string& server_uid() const { return server_uid_; }
  [[nodiscard]] JobId last_job() const { return last_job_; }
  [[nodiscard]] WorkerId last_worker() const { return last_worker_; }
  [[nodiscard]] const std::map<JobId, Job>& jobs() const { return jobs_; }
  [[nodiscard]] const std::map<WorkerId, WorkerRecord>& workers() const { return workers_; }
  [[nodiscard]] const ReadyQueue& ready() const { return ready_; }
  [[nodiscard]] const std::set<JobId>& unfinished_jobs() const { return unfinished_jobs_; }
  [[nodiscard]] const Job* job_with(Token token) const;
  [[nodiscard]] const WorkerRecord* worker_with(Token token) const;

  // The task's record if `attempt` is its current one and is out on a worker.
  [[nodiscard]] std::optional<TaskRecord> find_active(const Attempt& attempt) const;

  // About the size of a snapshot.
  [[nodiscard]] std::uint64_t retained_bytes() const { return retained_bytes_; }

 private:
  void on_submitted(pb::Fact::Submitted& fact, WallTime time);
  void on_assigned(const pb::Fact::Assigned& fact);
  void on_reported(const pb::Fact::Reported& fact, WallTime time);
  void on_progress(WorkerRecord& worker, const pb::Progress& progress);
  void on_returned(WorkerRecord& worker, const Attempt& attempt);
  void on_canceled(const pb::Fact::Canceled& fact, WallTime time);
  void on_forgotten(JobId id);
  void on_joined(const pb::Fact::Joined& fact, WallTime time);
  void on_left(const pb::Fact::Left& fact, WallTime time);
  void on_history(const pb::Fact::History& fact);

  // Both keep the id from being issued again, even if its owner was lost with part of the journal.
  Job* mention(JobId id);
  WorkerRecord* mention(WorkerId id);

  // The only way in which one task changes. It keeps workers' holdings and the indexes in step.
  void update(Job& job, TaskId task, const TaskRecord& record);
  void reindex(const Job& job);

  std::string server_uid_;
  JobId last_job_{};
  WorkerId last_worker_{};
  std::map<JobId, Job> jobs_;
  std::map<WorkerId, WorkerRecord> workers_;

  std::map<Token, JobId> job_tokens_;
  std::map<Token, WorkerId> worker_tokens_;
  std::set<WorkerId> live_workers_;
  ReadyQueue ready_;
  std::set<JobId> unfinished_jobs_;
  std::uint64_t retained_bytes_ = 0;
};

}  // namespace towline::core
