// The tasks that a worker has queued or running, and the cpus that they take.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/agenda.hpp"
#include "core/worker/launch.hpp"

namespace towline::core {

class TaskPool {
 public:
  struct Start {
    Attempt attempt;
    pb::Launch launch;
  };

  explicit TaskPool(const pb::WorkerConfig& config);

  void enqueue(Instant now, Assignment task);
  // The next task by priority, if its cpus are free.
  std::optional<Start> start_next(Now now, const LaunchSite& site,
                                  const std::set<JobId>& held_back);
  // The attempt's whole process tree is gone. If the machine had no room for it, it queues again.
  void on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome);
  // The next result that is certain. Only now are its cpus free.
  std::optional<pb::Progress> take_result(Instant now);

  // Both give the attempts that were only queued, and so are gone at once.
  std::vector<Attempt> stop(const std::set<Attempt>& attempts);
  std::vector<Attempt> clear_queue();
  void stop_running(bool only_relayed);

  // Enforces time limits. Gives the attempts that have queued so long that others should try.
  std::vector<Attempt> on_deadline(Instant now);
  [[nodiscard]] Deadline next_deadline() const;

  // The running attempts that must now be signalled.
  std::vector<Attempt> take_stops() { return std::exchange(stops_, {}); }

  [[nodiscard]] std::vector<Attempt> attempts() const;
  [[nodiscard]] std::vector<pb::Progress> starts() const;
  [[nodiscard]] bool is_running(const Attempt& attempt) const { return running_.contains(attempt); }
  [[nodiscard]] bool is_running_any() const { return !running_.empty(); }
  // Whether enough is queued that the server need not be asked for more at once.
  [[nodiscard]] bool has_backlog() const { return queue_.size() > 4 * running_.size(); }

 private:
  struct Queued {
    Assignment task;
    Instant since;
  };

  struct Running {
    Assignment task;
    std::vector<std::uint32_t> cpus;
    Now started;
    std::optional<pb::Outcome::Kind> stopped_as;
    std::optional<pb::Outcome> outcome;
    Duration ran_for{};
  };

  void stop(Running& running, pb::Outcome::Kind why);
  Running release(const Attempt& attempt);
  template <class Predicate>
  std::vector<Attempt> dequeue_if(const Predicate& predicate);

  std::uint32_t total_cpus_;
  std::vector<std::uint32_t> free_cpus_;
  std::multimap<std::int32_t, Queued, std::greater<>> queue_;  // By priority, then by arrival.
  std::map<Attempt, Running> running_;
  Agenda<Attempt> time_limits_;
  Agenda<Attempt> certain_at_;
  Deadline sweep_at_;
  Deadline resting_until_;  // After the machine had no room for a task.
  std::vector<Attempt> stops_;
};

pb::Progress make_progress(const Attempt& attempt, WallTime started_at);

}  // namespace towline::core
