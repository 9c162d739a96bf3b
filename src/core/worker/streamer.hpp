// Holds the output of streaming tasks until it is in their directory's file.
//
// An attempt's result waits here too, behind its output. Each directory has one write under way at
// most and a bounded backlog of its own, so one that hangs stalls only the tasks that stream to it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/agenda.hpp"
#include "core/stream/format.hpp"
#include "relay.pb.h"

namespace towline::core {

struct StreamWrite {
  std::string directory;
  std::string server_uid;
  std::vector<stream::Entry> entries;
  // Results wait for it. Until a sync, NFS neither shows data to other machines nor reports errors.
  bool syncs = false;
};

class Streamer {
 public:
  void on_start(const Attempt& attempt, const std::string& directory);
  [[nodiscard]] bool streams(const Attempt& attempt) const { return streams_.contains(attempt); }
  // False if the directory has so much waiting that reading should pause until take_resumed().
  bool on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data);
  // The result of an attempt that does not stream passes straight through.
  void on_exit(Instant now, pb::Progress result);
  // The attempt will have no result, and its stream no end.
  void abandon(const Attempt& attempt);
  // Nobody wants the attempt any more, so its result need not wait.
  void hurry(const Attempt& attempt);

  // Answer each with on_written(). What has come in since the last call is stamped with `now`.
  std::vector<StreamWrite> take_writes(Now now, const std::string& server_uid);
  // Gives the running attempts whose output is now lost.
  std::vector<Attempt> on_written(const std::string& directory, const Result<>& written);

  std::vector<pb::Progress> take_results() { return std::exchange(results_, {}); }
  std::vector<Attempt> take_resumed() { return std::exchange(resumed_, {}); }
  [[nodiscard]] std::vector<Attempt> results_held() const;
  [[nodiscard]] bool has_written_all() const;

  // As in Relay.
  std::optional<Attempt> take_parked(Instant now) { return park_at_.take_due(now); }
  void park_again(Instant now);
  [[nodiscard]] Deadline next_parking() const { return park_at_.next(); }
  [[nodiscard]] Deadline next_write() const;
  [[nodiscard]] std::set<JobId> full_jobs() const;

 private:
  struct Outlet {
    std::vector<stream::Entry> backlog;
    std::size_t stamped = 0;  // How many of those have their time.
    std::size_t weight = 0;
    Deadline write_at;
    bool is_writing = false;
    std::set<Attempt> attempts;
    std::set<JobId> jobs;
    std::vector<Attempt> ending;  // Their last entries are in the backlog.
    std::vector<Attempt> ended;   // Theirs are being written.
    std::set<Attempt> paused;
  };

  struct Stream {
    std::string directory;
    std::optional<std::string> loss;  // Why its output is lost.
    std::optional<pb::Progress> result;
  };

  static void push(Outlet& outlet, const Attempt& attempt, stream::Kind kind,
                   std::string data = {});
  void empty_backlog(Outlet& outlet);
  void finish(const Attempt& attempt);

  std::map<std::string, Outlet> outlets_;  // By directory, while there is anything to do.
  std::map<Attempt, Stream> streams_;
  Agenda<Attempt> park_at_;
  std::vector<pb::Progress> results_;
  std::vector<Attempt> resumed_;
};

}  // namespace towline::core
