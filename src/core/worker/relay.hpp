// Holds task output until the client that follows the job has received it.
//
// An attempt's result waits here too, behind its output. So a job that has ended has been printed
// in full, and output that dies with its worker is produced again by the next attempt.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/agenda.hpp"
#include "base/ids.hpp"
#include "relay.pb.h"

namespace towline::core {

class Relay {
 public:
  // False if the attempt has so much waiting that reading should pause until take_resumed().
  bool on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data);
  void on_exit(Instant now, pb::Progress result);
  void on_receipts(const pb::Receipts& receipts);
  // Nobody wants this attempt's output any more.
  void discard(const Attempt& attempt);

  // Sends again what has no receipt, of one job or of all.
  void rewind(Instant now, std::optional<JobId> job);
  // To be called until it gives none. While more tasks are queued, it lets some output gather.
  std::optional<pb::Output> take_unsent(Instant now, bool has_backlog);

  std::vector<pb::Progress> take_results() { return std::exchange(results_, {}); }
  std::vector<Attempt> take_resumed() { return std::exchange(resumed_, {}); }
  [[nodiscard]] std::vector<Attempt> results_held() const;

  // An attempt whose result has waited so long that the server should use its cpus for other jobs.
  std::optional<Attempt> take_parked(Instant now) { return park_at_.take_due(now); }
  [[nodiscard]] Deadline next_deadline() const { return earliest({park_at_.next(), send_at_}); }
  // The jobs that have so much output waiting that no more of their tasks should start.
  [[nodiscard]] std::set<JobId> full_jobs() const;

 private:
  struct Stream {
    std::deque<pb::Piece> pieces;  // Without a receipt. The first has the number `received`.
    std::uint64_t received = 0;
    std::size_t sent = 0;  // How many of `pieces`.
    std::size_t weight = 0;
    bool paused = false;
    bool discarded = false;
    std::optional<pb::Progress> result;
  };

  void push(const Attempt& attempt, Stream& stream, pb::Piece::Kind kind, std::string data);
  void drop_before(const Attempt& attempt, Stream& stream, std::uint64_t number);

  std::map<Attempt, Stream> streams_;
  std::set<Attempt> unsent_;
  Deadline send_at_;
  std::size_t gathered_ = 0;                     // Since all was last sent.
  std::map<JobId, std::size_t> exited_weights_;  // Of the streams that have a result.
  Agenda<Attempt> park_at_;
  std::vector<pb::Progress> results_;
  std::vector<Attempt> resumed_;
};

}  // namespace towline::core
