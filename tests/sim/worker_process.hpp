// A worker with its keeper and its tasks.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "node/worker_node.hpp"
#include "sim/gpu_box.hpp"
#include "sim/network.hpp"
#include "sim/referee.hpp"

namespace towline::sim {

// What a relayed task writes.
std::string output_of(const Attempt& attempt);

class WorkerProcess : public Process {
 public:
  WorkerProcess(Network& network, Referee& referee, const pb::WorkerConfig& config,
                GpuBox* box = nullptr);

  void interrupt();
  // As at a manager's time limit: its tasks are signalled, and a moment later so is it.
  void signal_node(Duration moment);
  void drain(Duration notice);
  // A worker with a lease shorter than the default may give up, but only once something has failed.
  void on_fault();
  // For a while, the machine has no room for new processes.
  void exhaust(Duration span) { exhausted_until_ = timeline.now() + span; }
  // From now on the worker may leave and stop its tasks, because somebody wants it to.
  void excuse() { is_excused_ = true; }
  // It may leave, but must stop no task for that.
  void let_go() { may_leave_ = true; }
  void fill_disk(Duration span) { own_files_.fill(timeline, span); }
  void check_tidiness() const;
  [[nodiscard]] bool has_tasks() const { return !tasks_.empty(); }
  [[nodiscard]] bool has_left() const { return has_left_ || is_exiting(); }
  [[nodiscard]] WorkerId id() const { return id_; }

  Defect defect = Defect::none;
  std::optional<Duration> stop_time;   // That a task takes to heed its stop signal, or else any.
  std::vector<std::uint32_t> signals;  // That its tasks have got, but for SIGINT as in hq.

 private:
  struct Task {
    Deadline time_limit;
    std::string unwritten;
    bool is_streamed = false;
    bool is_paused = false;
    std::optional<pb::Outcome> outcome;  // Once it has only its output left to write.
    pb::Launch launch;
    Instant started_at;
  };

  struct Sprint {
    Attempt running;
    pb::Launch launch;
    std::deque<std::pair<Attempt, std::string>> followers;
    std::vector<core::Lap> laps;  // Since the last look.
  };

  // The keeper, once the worker is dead.
  WorkerProcess(Network& network, Referee& referee, Token token);

  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return worker_.next_deadline(); }
  void on_death(bool silently) override;

  void start(const Attempt& attempt, pb::Launch launch);
  void check_stop(const Attempt& attempt) const;
  void drain(const core::DrainOrder& order);
  void signal(const core::SignalOrder& order);
  void conclude(const Attempt& attempt, const pb::Outcome& outcome);
  void poll_cards();
  void start_disk_job(const core::disk::Job& job);
  Tree& files() { return worker_.config().no_shared_disk() ? own_files_ : referee_.home(); }
  void write_output(const Attempt& attempt, std::size_t bytes);
  void write_stream(const std::string& directory);
  void end_task(const Attempt& attempt, const pb::Outcome& outcome);
  void start_agent(const Attempt& attempt);
  void stop_agent(const Attempt& attempt);
  void end_agent();
  void arm_watchdog(Instant deadline);

  // worker_sprints.cpp.
  void carry_out(const core::SprintOrders& orders);
  void line_up(const core::SprintLineup& lineup);
  void cut(core::SprintId id);
  void end_sprint(core::SprintId id);
  // To the next task of its sprint, or else to telling the worker.
  void go_on_from(const Attempt& ended, const pb::Outcome& outcome, Duration ran_for);

  Network& network_;
  Referee& referee_;
  GpuBox* box_ = nullptr;
  Token token_;
  core::Worker worker_;
  node::Uplink uplink_;
  WorkerId id_{};
  std::map<Attempt, Task> tasks_;
  std::map<core::SprintId, Sprint> sprints_;
  Tree own_files_;
  std::string agent_;  // Its contact, while it lives.
  Instant watchdog_ = Instant::max();
  Instant exhausted_until_;
  bool has_failed_a_write_ = false;
  bool has_left_ = false;
  bool is_excused_ = false;
  bool may_leave_ = false;
  bool owes_notice_ = true;
  std::unique_ptr<WorkerProcess> keeper_;
};

}  // namespace towline::sim
