// The tasks that a worker has queued or running, and the resources that they take.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/agenda.hpp"
#include "base/signals.hpp"
#include "core/cards/ledger.hpp"
#include "core/worker/launch.hpp"
#include "core/worker/sprints.hpp"
#include "worker.pb.h"

namespace towline::core {

// To end an attempt that has a grace.
struct DrainOrder {
  Attempt attempt;
  bool kills = false;  // Its grace is over.
  std::string why;
  std::uint32_t signal = kSigTerm;
};

// For an attempt that is to run on.
struct SignalOrder {
  Attempt attempt;
  std::uint32_t signal = 0;
};

class TaskPool {
 public:
  struct Start {
    Attempt attempt;
    pb::Launch launch;
  };

  // The worker's time limit is at `ends_at`.
  TaskPool(Instant now, const pb::WorkerConfig& config, Deadline ends_at);

  void enqueue(Instant now, const pb::ToWorker::Assign& assign,
               std::shared_ptr<const pb::TaskSpec> spec);
  // All that fit, in the order of the queue. One that does not fit holds up no other.
  std::vector<Start> start_tasks(Now now, const LaunchSite& site, const std::set<JobId>& held_back);
  // For a task with a folder, start_tasks() only takes the resources. This starts it, once its
  // inputs are there.
  Start begin(Now now, const Attempt& attempt);
  void fail_to_begin(Now now, const Attempt& attempt, const Error& why);
  // The attempt's whole process tree is gone. If the machine had no room for it, it queues again.
  void on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome);
  SprintNews on_laps(Now now, SprintId id, const std::vector<Lap>& laps) {
    return sprints_.on_laps(now, id, laps);
  }
  SprintNews on_sprint_end(Now now, SprintId id, const std::vector<Lap>& laps);
  // The next result that is certain. Only now are its resources free.
  std::optional<pb::Progress> take_result(Instant now);

  // An attempt that was only queued, or has not begun, is returned.
  void stop(Instant now, const std::set<Attempt>& attempts);
  // Of one job, or of all.
  void clear_queue(JobId job = {});
  void stop_running(Instant now, bool only_relayed);
  void fail(Instant now, const Attempt& attempt, pb::Outcome::Kind why);

  // It gets SIGTERM, and SIGKILL after its grace. However it then ends, it has no result.
  void drain(Instant now, const Attempt& attempt, std::string why);
  void signal(const Attempt& attempt, std::uint32_t signal);
  // The worker will stop its tasks at that time, if not before.
  void end_by(Instant when);
  // No grace lasts longer than the shortest, from now on.
  void hurry(Instant now);
  [[nodiscard]] bool is_hurried() const { return is_hurried_; }
  // By when all that have been told to end will have been killed.
  [[nodiscard]] Instant last_grace_end() const { return last_grace_end_; }

  // Enforces time limits and windows, and returns what has queued so long that others should try.
  void on_deadline(Now now);
  [[nodiscard]] Deadline next_deadline() const;

  SprintOrders take_sprint_orders() { return sprints_.take_orders(); }
  std::vector<SprintId> take_cuts() { return sprints_.take_cuts(); }
  // The running attempts that must now be signalled.
  std::vector<Attempt> take_stops() { return std::exchange(stops_, {}); }
  std::vector<DrainOrder> take_drain_orders() { return std::exchange(drain_orders_, {}); }
  std::vector<SignalOrder> take_signals() { return std::exchange(signals_, {}); }
  // The attempts that have not started here, and will not.
  std::vector<Attempt> take_returned() { return std::exchange(returned_, {}); }
  // The attempts that have taken resources and wait to begin, and those that then never will.
  std::vector<Attempt> take_unfurnished() { return std::exchange(unfurnished_, {}); }
  std::vector<Attempt> take_withdrawn() { return std::exchange(withdrawn_, {}); }

  Ledger& ledger() { return ledger_; }
  [[nodiscard]] std::vector<Attempt> attempts() const;
  [[nodiscard]] std::vector<pb::Progress> starts() const;
  // Any task of a sprint may be.
  [[nodiscard]] bool is_running(const Attempt& attempt) const;
  [[nodiscard]] const Assignment& task_of(const Attempt& attempt) const;
  [[nodiscard]] Instant last_look_at_sprints() const { return sprints_.looked_at(); }
  [[nodiscard]] bool is_running_any() const { return busy_slots() > 0; }
  // Whether enough is queued that the server need not be asked for more at once.
  [[nodiscard]] bool has_backlog() const {
    const std::size_t followers = sprints_.tasks() - sprints_.all().size();
    return queue_.size() + followers > 4 * busy_slots();
  }

 private:
  struct Running {
    Assignment task;
    Grants grants;
    Now started;
    std::optional<pb::Outcome::Kind> stopped_as;
    std::optional<pb::Outcome> outcome;
    Duration ran_for{};
    std::optional<pb::Launch> to_begin;
    std::optional<std::string> why_drained;
    Deadline grace_ends_at;
    bool was_warned = false;
    bool was_listened_for = false;
  };

  enum class Place : std::uint8_t { back, front };

  void enqueue(Instant now, QueuedTask queued, Place place = Place::back);
  [[nodiscard]] std::size_t busy_slots() const { return running_.size() + sprints_.all().size(); }
  [[nodiscard]] Amount cpus_claimed(const Batch& batch) const;
  [[nodiscard]] bool has_time_for(Instant now, const Batch& batch) const;
  std::optional<Start> start(Now now, Assignment task, Grants grants, const LaunchSite& site);
  void start_clock(Now now, Running& running);
  void withdraw(Instant now, const Attempt& attempt);
  [[nodiscard]] Duration doubt_about(const Running& ended) const;
  Running release(Instant now, const Attempt& attempt);
  template <class Predicate>
  void return_if(const Predicate& predicate);

  // task_endings.cpp: warnings, signals and graces.
  void stop(Instant now, Running& running, pb::Outcome::Kind why);
  void begin_grace(Instant now, Running& running, std::uint32_t usual_signal, std::string why);
  void plan_warning(const Running& running);
  void enforce_limit(Instant now, Running& running);
  void enforce_endings(Instant now);
  [[nodiscard]] pb::Outcome outcome_of(const Running& ended) const;

  // task_sprints.cpp.
  // Of the tasks that are queued or in sprints.
  [[nodiscard]] std::size_t share_among(std::size_t slots) const;
  // If there is one to start, it takes the grants, and gives where the queue goes on.
  std::optional<TaskQueue::iterator> start_sprint(Now now, TaskQueue::iterator first,
                                                  Grants& grants, const LaunchSite& site);
  void feed_sprints(Instant now, const LaunchSite& site, const std::set<JobId>& held_back);

  // task_terms.cpp: cards and windows.
  [[nodiscard]] bool take_cards(const pb::ToWorker::Assign& assign, Batch& batch) const;
  std::optional<Grants> allocate(Now now, const Batch& batch);
  void enter_terms(Now now, const Running& running);
  void enforce_terms(Now now);

  Allocator allocator_;
  Ledger ledger_;
  Deadline ends_at_;
  bool is_under_manager_;
  TaskQueue queue_;
  Amount fewest_cpus_ = 0;  // No queued task asks for less.
  std::map<Attempt, Running> running_;
  Sprints sprints_;
  Agenda<Attempt> time_limits_;
  Agenda<Attempt> certain_at_;
  Agenda<Attempt> window_looks_;
  Agenda<Attempt> grace_ends_;
  Agenda<Attempt> warnings_;
  Instant last_grace_end_;
  bool is_hurried_ = false;
  std::vector<DrainOrder> drain_orders_;
  std::vector<SignalOrder> signals_;
  Deadline sweep_at_;
  Deadline resting_until_;  // After the machine had no room for a task.
  std::vector<Attempt> stops_;
  std::vector<Attempt> returned_;
  std::vector<Attempt> unfurnished_;
  std::vector<Attempt> withdrawn_;
  std::uint64_t folders_ = 0;
};

}  // namespace towline::core
