// A worker's part in a multi-node task, besides running it if it is the first node: the agent
// through which `task exec` starts commands here. The agent runs under a shepherd like a task, so
// all that it has started ends with it.
//
// The server hears where the agent listens, and after an eviction that its whole tree is gone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "core/worker/launch.hpp"
#include "worker.pb.h"

namespace towline::core {

// An agent prints its contact on a line, and then one of these whenever that changes.
inline constexpr char kAgentIsBusy = '+';
inline constexpr char kAgentIsIdle = '-';

struct AgentEffects {
  Attempt attempt;
  std::optional<pb::Launch> start;  // Answer with on_exit(), once the whole process tree is gone.
  bool stop = false;
};

class Guest {
 public:
  void on_host(Instant now, const pb::ToWorker::Host& host, const LaunchSite& site);
  void on_evict(const Attempt& attempt);
  void on_output(pb::Piece::Kind kind, std::string_view data);
  void on_exit(Instant now, const pb::Outcome& outcome);
  // For a worker that leaves. With no server to say when the task ends, only the commands that are
  // running now can be let finish.
  void close(bool lets_commands_finish);

  AgentEffects settle(Instant now);
  [[nodiscard]] Deadline next_deadline() const { return stay_ ? stay_->start_at : Deadline{}; }
  std::vector<pb::FromWorker> take_news() { return std::exchange(news_, {}); }
  // A registration says what is hosted, and so implies what was vacated.
  void restate(pb::FromWorker::Register& request);

  [[nodiscard]] bool is_running() const { return stay_ && stay_->is_running; }
  [[nodiscard]] bool is_running(const Attempt& attempt) const {
    return is_running() && stay_->attempt == attempt;
  }

 private:
  struct Stay {
    Attempt attempt;
    pb::Launch launch;
    Deadline start_at;
    pb::FromWorker::Hosting hosting;
    std::string complaint;
    int failures = 0;
    bool is_running = false;
    bool is_announced = false;
    bool is_busy = false;
    bool is_evicted = false;
    bool is_stopping = false;
  };

  void announce(Stay& stay);

  std::optional<Stay> stay_;
  std::vector<pb::FromWorker> news_;
  bool is_closed_ = false;
  bool lets_commands_finish_ = true;
};

}  // namespace towline::core
