// A worker's decisions, as a state machine without I/O.
//
// Report a batch of events through the on_* functions, then call settle() once and carry out its
// effects. Call settle() again at next_deadline().
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/note.hpp"
#include "core/files/courier.hpp"
#include "core/model/outage.hpp"
#include "core/worker/guest.hpp"
#include "core/worker/relay.hpp"
#include "core/worker/reporter.hpp"
#include "core/worker/streamer.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {

struct WorkerExit {
  std::string reason;
  bool is_failure = false;
  // The server may still be waiting for this worker, and would like to hear from its keeper.
  bool owes_notice = false;
};

struct WorkerEffects {
  std::vector<pb::FromWorker> send;
  bool sends_first = false;  // They are to be on their way before any task starts.
  // Answer each start with on_exit(), once the whole process tree is gone.
  std::vector<TaskPool::Start> start;
  SprintOrders sprints;
  std::vector<SprintId> cut;  // They may have ended meanwhile.
  // What those of the starts and sprints that have any read on stdin. Tasks with one spec share one
  // string.
  std::map<Attempt, std::shared_ptr<const std::string>> inputs;
  std::vector<Attempt> stop;
  std::vector<DrainOrder> drain;
  std::vector<SignalOrder> signal;
  std::vector<Attempt> resume_output;
  bool polls_cards = false;        // Answer with on_card_readings().
  AgentEffects agent;              // Tell guest() what comes of it.
  std::vector<StreamWrite> write;  // Answer each with on_written().
  std::vector<disk::Job> disk;     // Answer each with on_disk_done().
  // If the worker is still there at this time, its keeper is to kill it and its tasks.
  std::optional<Instant> watchdog;
  std::optional<WorkerId> registered;
  std::vector<Note> notes;
  std::optional<WorkerExit> exit;  // Given once, after which the worker is done.
};

class Worker {
 public:
  Worker(Instant now, Token token, pb::WorkerConfig config, std::string program_path,
         Prefixes prefixes = {});

  // Stands in for a worker that is dead, with all its tasks, and only tells the server so.
  static Worker posthumous(Instant now, Token token);

  // A new link: the server, which may be a new one, is to be told everything again.
  void on_linked(Instant now);
  void on_link_resumed();
  void on_outage(Instant now, const Outage& outage);
  void on_message(Instant now, const pb::ToWorker& message);

  // False if reading the attempt's output should pause until `resume_output` names it.
  bool on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data);
  void on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome);
  void on_laps(Now now, SprintId sprint, const std::vector<Lap>& laps);
  void on_sprint_end(Now now, SprintId sprint, const std::vector<Lap>& laps);
  void on_written(Instant now, const std::string& directory, const Result<>& written);
  void on_disk_done(Instant now, std::uint64_t number, disk::Answer answer) {
    courier_->on_disk_done(now, number, std::move(answer));
  }
  // False if the attempt is not running here.
  bool on_notice(const Attempt& attempt, std::string message);
  void on_overview(pb::Overview overview) { overview_ = std::move(overview); }
  void on_card_readings(Instant now, const std::vector<CardReading>& readings) {
    pool_.ledger().on_readings(now, readings);
  }
  void shut_down(Instant now, std::string reason, bool is_failure);
  // The machine is to be taken away. It starts no more tasks, and leaves when those that run have
  // ended, or at `leave_at`, as if signaled.
  void drain(Instant leave_at, std::string reason);

  WorkerEffects settle(Now now);
  [[nodiscard]] Deadline next_deadline() const;

  Guest& guest() { return guest_; }
  [[nodiscard]] const pb::WorkerConfig& config() const { return config_; }

 private:
  struct Leaving {
    WorkerExit exit;
    pb::Departure departure{};
    Duration patience{};  // For the server's farewell, once the tasks are gone.
    Deadline give_up_at;
    Deadline stop_writing_at;     // For the last output of streaming tasks.
    Deadline stop_delivering_at;  // For the outputs of tasks that had ended.
    bool is_signaled = false;
    bool tasks_are_gone = false;
    bool told_server = false;
    bool announced = false;
  };

  struct Drain {
    Instant leave_at;
    std::string reason;
    bool told_server = false;  // Since the last registration.
  };

  [[nodiscard]] std::vector<Attempt> held_attempts() const;
  void settle_drain(Instant now);
  void send_registration(Instant now);
  void on_welcome(Instant now, const pb::ToWorker::Welcome& welcome);
  void on_assign(Instant now, const pb::ToWorker::Assign& assign);
  void on_stop(Instant now, const pb::ToWorker::Stop& stop);
  void on_dismiss(Instant now, const pb::ToWorker::Dismiss& dismiss);
  void extend_lease(Instant now, std::int64_t stamp);
  void resign(Instant now, WorkerExit exit, pb::Departure departure);
  void lose_server(Instant now, std::string reason);
  void leave(Instant now, Leaving leaving, bool lets_tasks_finish = false);
  void settle_tasks(Now now);
  void start_tasks(Now now);
  void fetch_inputs(Now now);
  [[nodiscard]] Deadline delivers_until() const;
  [[nodiscard]] Deadline hurries_at() const;
  void settle_leaving(Instant now);
  void send_notices();
  void send_news(Instant now);
  [[nodiscard]] bool is_registered() const { return id_ != WorkerId{}; }
  [[nodiscard]] bool can_talk() const { return welcomed_ && !outage_; }

  Token token_;
  pb::WorkerConfig config_;
  LaunchSite site_;
  WorkerId id_{};

  bool linked_ = false;
  bool welcomed_ = false;  // On the current link.
  bool packs_successes_ = false;
  std::optional<std::string> outage_;
  Deadline complain_at_;
  bool complained_ = false;
  std::uint64_t epoch_ = 0;
  std::int64_t registration_stamp_ = 0;
  Instant lease_end_;  // Before the first welcome, when to stop trying.
  Instant renew_at_;
  Deadline ends_at_;  // The time limit, until it is reached.

  std::map<JobId, std::shared_ptr<const pb::TaskSpec>> specs_;
  TaskPool pool_;
  Guest guest_;
  Streamer streamer_;
  Relay relay_;
  std::unique_ptr<Courier> courier_;  // With a shared disk, results only pass through it.
  Agenda<Attempt> last_words_;        // Until when a stopped task's output is still worth relaying.
  std::string obstacle_;              // Why a task lately found no room.
  std::string told_obstacle_;
  Instant obstacle_over_at_;
  Reporter reporter_;
  std::deque<pb::Notice> notices_;
  std::optional<pb::Overview> overview_;
  std::optional<Drain> drain_;
  std::optional<Leaving> leaving_;
  WorkerEffects effects_;
};

}  // namespace towline::core
