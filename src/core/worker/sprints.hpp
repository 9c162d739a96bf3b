// What a worker knows of its sprints: the tasks that it has lined up, how many more each may take,
// and when to look at them again. See sprint.hpp.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/worker/sprint.hpp"
#include "core/worker/task_queue.hpp"
#include "worker.pb.h"

namespace towline::core {

struct SprintNews {
  pb::Successes laps;
  std::optional<pb::Progress> start;  // Of the task after them, if there are any.
};

class Sprints {
 public:
  struct Runner : QueuedTask {
    std::size_t bytes = 0;
  };

  struct Sprint {
    std::deque<Runner> row;  // From the task that was running at the last look.
    Now started;             // That task.
    Grants grants;
    std::size_t bytes = 0;
    bool is_cut = false;
    // Whatever is to happen to its tasks cuts it, and is done when it has ended.
    std::set<Attempt> stopped;
    std::vector<std::pair<Attempt, std::uint32_t>> signals;
    bool gives_back = false;

    [[nodiscard]] const Assignment& leader() const { return row.front().task; }
  };

  // Of any task that has ended outside a sprint.
  void on_result(JobId job, const pb::Outcome& outcome, Duration ran_for);
  // How many of the job's tasks a row may hold.
  [[nodiscard]] std::size_t longest_row(JobId job) const;
  static bool can_follow(const Assignment& next, const Assignment& leader);

  // Takes `first` and what follows it, up to `length` in all, and gives where the queue goes on.
  TaskQueue::iterator start(Now now, TaskQueue& queue, TaskQueue::iterator first, Grants grants,
                            pb::Launch launch, std::size_t length, const LaunchSite& site);
  // From the head of the queue alone, so that no sprint keeps its resources from an earlier task.
  void feed(TaskQueue& queue, std::size_t share, const LaunchSite& site,
            const std::function<bool(const Assignment&)>& may_start);
  SprintNews on_laps(Now now, SprintId id, const std::vector<Lap>& laps);
  Sprint end(SprintId id);

  // Null if the attempt is in none.
  Sprint* cut_with(const Attempt& attempt);
  template <class Predicate>
  void cut_if(const Predicate& predicate) {
    for (auto& [id, sprint] : sprints_) {
      if (predicate(sprint)) cut(id);
    }
  }

  // Each slot has `share` tasks to run, and the server should hear before half are used up.
  void plan_look(std::size_t share);
  void on_deadline(Instant now);
  [[nodiscard]] Deadline next_deadline() const;
  [[nodiscard]] Instant looked_at() const { return looked_at_; }
  SprintOrders take_orders() { return std::exchange(orders_, {}); }
  std::vector<SprintId> take_cuts() { return std::exchange(cuts_, {}); }

  [[nodiscard]] const std::map<SprintId, Sprint>& all() const { return sprints_; }
  [[nodiscard]] std::size_t tasks() const { return sprint_of_.size(); }
  [[nodiscard]] std::vector<Attempt> attempts() const;
  [[nodiscard]] bool has(const Attempt& attempt) const { return sprint_of_.contains(attempt); }
  [[nodiscard]] const Assignment& task_of(const Attempt& attempt) const;

 private:
  // Of a job whose last tasks were all fit to be laps.
  struct Pace {
    Duration lap;
    std::size_t streak = 0;
  };

  void note_lap(JobId job, Duration ran_for);
  SprintLineup line_up(SprintId id, TaskQueue& queue, TaskQueue::iterator& next, std::size_t length,
                       const LaunchSite& site);
  void cut(SprintId id);

  std::map<SprintId, Sprint> sprints_;
  std::map<Attempt, SprintId> sprint_of_;
  std::map<JobId, Pace> paces_;
  SprintId last_id_{};
  Instant looked_at_;
  Duration look_after_ = kLongestUnseen;
  SprintOrders orders_;
  std::vector<SprintId> cuts_;
};

}  // namespace towline::core
