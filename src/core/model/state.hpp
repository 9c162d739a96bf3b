// Everything that the server must not forget. It changes only in apply(), live and on replay.
//
// apply() accepts any fact in any state. A repeated report changes nothing, and a journal with a
// hole in it still gives a state that is consistent in itself.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/model/former_workers.hpp"
#include "core/model/job.hpp"
#include "core/model/queues.hpp"
#include "core/model/worker_record.hpp"
#include "core/survey/chronicle.hpp"
#include "journal.pb.h"

namespace towline::core {

// Hears what a fact does beyond what it says, in the middle of apply().
class Witness {
 public:
  virtual ~Witness() = default;

  // It may be spared those that are only assigned.
  virtual void on_task(const Job& /*job*/, Place /*place*/, const TaskRecord& /*before*/) {}
  // It has failed, and the task will run again.
  virtual void on_rerun(const Job& /*job*/, Place /*place*/, const pb::PastAttempt& /*attempt*/) {}
  // Just before all the submit's waiting tasks take that state.
  virtual void on_ending_waiting(const Job& /*job*/, const Submit& /*submit*/,
                                 pb::TaskState /*state*/) {}
  // Its last unfinished task has ended, or it has been closed without any.
  virtual void on_settled(const Job& /*job*/) {}
  // It holds less than before.
  virtual void on_relieved(WorkerId /*worker*/) {}
  // The attempt for which it has an agent is over.
  virtual void on_guest_over(WorkerId /*worker*/) {}
};

class State {
 public:
  // Takes the fact by value because a job's entries can be large.
  void apply(pb::Fact fact, Witness& witness);
  void apply(pb::Fact fact);

  // Whether apply() would take a part or a submit, and if not, why.
  [[nodiscard]] Result<> check(const pb::Part& part) const;
  [[nodiscard]] Result<IdSet> check(const pb::JobSpec& spec) const;
  [[nodiscard]] Result<> check(const pb::Fact::Edited& edited) const;
  [[nodiscard]] Result<> check_retry(const Job& job) const;
  // The first job in its chain that did not finish, if that is still in its way, and the remedy.
  [[nodiscard]] std::optional<std::string> why_aborted(const Job& job) const;

  [[nodiscard]] const std::string& server_uid() const { return server_uid_; }
  [[nodiscard]] WallTime started_at() const { return started_at_; }
  [[nodiscard]] JobId last_job() const { return last_job_; }
  [[nodiscard]] WorkerId last_worker() const { return last_worker_; }
  [[nodiscard]] const std::map<JobId, Job>& jobs() const { return jobs_; }
  [[nodiscard]] const std::map<Token, Submit>& drafts() const { return drafts_; }
  // Those that are there. A record ends when its worker leaves.
  [[nodiscard]] const std::map<WorkerId, WorkerRecord>& workers() const { return workers_; }
  [[nodiscard]] const FormerWorkers& former_workers() const { return former_workers_; }
  [[nodiscard]] const Queues& queues() const { return queues_; }
  [[nodiscard]] const Shapes& shapes() const { return shapes_; }
  [[nodiscard]] const ReadyQueue& ready() const { return ready_; }
  [[nodiscard]] const Chronicle& chronicle() const { return chronicle_; }
  // Of all jobs.
  [[nodiscard]] const StateCounts& task_counts() const { return *task_counts_; }
  // Those that have unfinished tasks.
  [[nodiscard]] const std::set<JobId>& unfinished_jobs() const { return unfinished_jobs_; }
  // The workers whose `guest` is of that task.
  [[nodiscard]] const std::map<TaskKey, std::set<WorkerId>>& hosts() const { return hosts_; }
  // When the next task has rested long enough.
  [[nodiscard]] std::optional<WallTime> next_waking() const;
  // By host and card.
  using Cordons = std::map<std::pair<std::string, std::string>, pb::Cordon>;
  [[nodiscard]] const Cordons& cordons() const { return cordons_; }
  [[nodiscard]] const pb::Cordon* cordon_on(const WorkerRecord& worker, const pb::Card& card) const;
  [[nodiscard]] const Job* job_with(Token token) const;

  // Of any worker, whether it is there or has left.
  [[nodiscard]] const Stint* stint_of(WorkerId id) const;
  [[nodiscard]] const Stint& stint_at(WorkerId id) const;  // It must be known.
  [[nodiscard]] const Stint* stint_with(Token token) const;
  [[nodiscard]] const Stint* first_stint_from(WorkerId id) const;
  [[nodiscard]] std::vector<const Stint*> stints() const;  // In order of id.
  [[nodiscard]] pb::WorkerConfig config_of(const Stint& worker) const;
  [[nodiscard]] Activity timeline_of(const Stint& worker) const;
  // Those of former workers that no chart up to the present can show any more. They stay in the
  // journal, so a snapshot or a report must come from a replay and not from this state.
  void shed_timelines() { former_workers_.shed_timelines(limits::kListedLanes); }

  [[nodiscard]] std::optional<TaskRecord> find(TaskKey task) const;
  // The task's record if `attempt` is its current one and is out on a worker.
  [[nodiscard]] std::optional<TaskRecord> find_active(const Attempt& attempt) const;

  // About the size of a snapshot.
  [[nodiscard]] std::uint64_t retained_bytes() const { return retained_bytes_ + queues_.bytes(); }

 private:
  static constexpr std::uint64_t kSnapshotBytesPerTask = 32;
  static constexpr std::uint64_t kSnapshotBytesPerFact = 64;

  // state.cpp: jobs come and go.
  void carry_out(pb::Fact fact, WallTime time);
  void on_identity(const pb::Fact::Identity& fact, WallTime time);
  void on_staged(pb::Part part);
  Submit take_draft(Token token);
  void on_submitted(pb::Fact::Submitted& fact, WallTime time);
  void on_closed(JobId id, WallTime time);
  void on_forgotten(JobId id);
  // Keeps the id from being issued again, even if its owner was lost with part of the journal.
  Job* mention(JobId id);

  // worker_facts.cpp: workers come and go.
  void on_joined(const pb::Fact::Joined& fact, WallTime time);
  void on_dismissed(const pb::Fact::Dismissed& fact);
  void on_carried(const pb::Fact::Carried& fact);
  void on_left(const pb::Fact::Left& fact, WallTime time);
  std::set<JobId> interrupt_all(WorkerRecord& worker, WallTime time);
  void on_cordon(const pb::Cordon& cordon);
  // Likewise. Only the second also finds one that has left.
  WorkerRecord* mention(WorkerId id);
  Stint* mention_stint(WorkerId id);

  // task_facts.cpp: what facts say about tasks.
  void on_assigned(const pb::Fact::Assigned& fact);
  void on_reported(const pb::Fact::Reported& fact, WallTime time);
  void on_progress(WorkerId id, WorkerRecord* worker, const pb::Progress& progress, WallTime time);
  void on_returned(WorkerRecord& worker, const Attempt& attempt);
  void on_canceled(const pb::Fact::Canceled& fact, WallTime time);
  void on_canceled(const pb::Fact::CanceledTasks& fact, WallTime time);
  void on_history(const pb::Fact::History& fact, WallTime time);
  void restore_finished(Job& job, const pb::Fact::History& fact);
  bool restore(Job& job, Place place, const pb::TaskInfo& task);
  TaskRecord interrupt(Job& job, Place place, TaskRecord record, const pb::Outcome& how,
                       WallTime time);

  // reruns.cpp: tasks that run again.
  TaskRecord judge(Job& job, Place place, TaskRecord record, const pb::Outcome& failure,
                   WallTime time);
  TaskRecord run_again(Job& job, Place place, const TaskRecord& record, const pb::Outcome& outcome,
                       pb::PastAttempt::Sequel sequel);
  void set_reruns(Job& job, Place place, pb::Reruns reruns);
  void drop_outdated_growth(Job& job, Place place, std::size_t first_edit);
  void on_woken(WallTime time);
  void on_retried(JobId id, WallTime time);
  void revive(Job& job, std::uint32_t number);
  void revive_aborted(Job& job, std::uint32_t number, bool only_unstarted);
  void on_benched(const pb::Fact::Benched& fact);
  void pardon(Job& job, WorkerId worker);

  // gates.cpp: which of a job's ready tasks may start, and as what.
  void on_gated(const pb::Fact::Gated& fact);
  void on_edited(const pb::Fact::Edited& fact);
  void offer(Job& job, const LotKey& key);
  void offer_all(Job& job, std::uint32_t first_submit = 0);
  void withdraw_all(Job& job);

  // followers.cpp: jobs that come after others.
  void follow(Job& job, bool is_followed);
  void await_others(Job& job, WallTime time);
  void tell_followers(WallTime time);

  // guests.cpp: the agents of multi-node tasks.
  void on_hosted(const pb::Fact::Hosted& fact);
  void on_vacated(WorkerId id);
  void vacate(WorkerRecord& worker);
  void review_readiness(TaskKey key);

  // chronicling.cpp: what is remembered for charts.
  void note_change(Workload& load, JobId job, WallTime time, Activity::Event&& event);
  void note_holding(WorkerRecord& worker, JobId job, const Holding& holding, bool is_counted,
                    WallTime time, const Activity::Event& ending = {});
  void note_start(WorkerRecord& worker, Job& job, TaskId task, WallTime started_at);
  void note_end(WorkerRecord& worker, Job& job, const pb::Progress& progress);
  void note_past(const Job& job, const std::vector<const pb::TaskInfo*>& tasks);
  void note_failure(Job& job, Place place, const TaskRecord& record, const pb::Outcome& outcome);
  void note_forgetting(Job& job);
  void note_joining(const WorkerRecord& worker);
  void note_leaving(WorkerRecord& worker);
  void on_occupied(const pb::Fact::Occupied& fact);
  void on_chronicled(pb::Chronicled& fact);

  // transitions.cpp: the only ways in which tasks change. They keep all else in step.
  void update(Job& job, Place place, const TaskRecord& record);
  void assign_fresh(Job& job, Place first, std::uint32_t tasks, WorkerRecord& worker,
                    std::uint32_t variant);
  void change(Job& job, Place place, const TaskRecord& record);
  void note_running(Stint& worker, Job& job, TaskId task, WallTime started_at);
  void free_dependents(Job& job, Place finished);
  void abort_dependents(Job& job, Place failed);
  [[nodiscard]] bool is_ready(const Job& job, Place place) const;
  void set_ready(Job& job, Place place, bool is_ready);
  void end_waiting(Job& job, std::uint32_t number, pb::TaskState state);
  void end_unfinished(Job& job, pb::TaskState state, WallTime time);
  void enforce_max_fails(Job& job, WallTime time);
  void hold(WorkerRecord& worker, Job& job, Place place);
  void release(WorkerRecord& worker, TaskKey key);
  void reindex(const Job& job);

  std::string server_uid_;
  WallTime started_at_;  // The run.
  JobId last_job_{};
  WorkerId last_worker_{};
  std::map<JobId, Job> jobs_;
  std::map<Token, Submit> drafts_;
  std::map<WorkerId, WorkerRecord> workers_;
  FormerWorkers former_workers_;
  Queues queues_;
  Cordons cordons_;
  Chronicle chronicle_;

  std::map<Token, JobId> job_tokens_;
  std::map<Token, WorkerId> worker_tokens_;
  std::map<TaskKey, std::set<WorkerId>> hosts_;
  std::set<std::pair<WallTime, TaskKey>> resting_;
  std::map<JobId, std::set<JobId>> followers_;  // By the job that they come after.
  std::vector<JobId> just_settled_;             // During apply().
  Shapes shapes_;
  ReadyQueue ready_;
  std::set<JobId> unfinished_jobs_;
  std::unique_ptr<StateCounts> task_counts_ = std::make_unique<StateCounts>();  // Jobs keep it.
  std::uint64_t retained_bytes_ = 0;
  WallTime time_;               // During apply().
  Witness* witness_ = nullptr;  // During apply().
};

}  // namespace towline::core
