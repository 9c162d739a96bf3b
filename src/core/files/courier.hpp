// A worker's end of all transfers. An attempt goes from fetch() through take_arrivals(), runs, and
// goes from on_exit() through take_results().
#pragma once

#include "core/files/fetcher.hpp"
#include "core/files/sender.hpp"
#include "worker.pb.h"

namespace towline::core {

class Courier {
 public:
  Courier(std::string cache_prefix, std::uint64_t cache_bytes)
      : cache_(dock_, std::move(cache_prefix), cache_bytes) {}
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  // An attempt that may start now, or why it cannot.
  struct Arrival {
    Attempt attempt;
    std::optional<pb::FileTrouble> trouble;
  };

  void fetch(const Attempt& attempt, Workspace workspace) {
    fetcher_.fetch(attempt, std::move(workspace));
  }
  std::vector<Arrival> take_arrivals(Instant now);
  // The result of an attempt that has no folder passes straight through.
  void on_exit(pb::Progress result);
  // The attempt will have no result.
  void abandon(const Attempt& attempt);
  void hurry(const Attempt& attempt) { sender_.hurry(attempt); }
  std::vector<pb::Progress> take_results();

  void on_message(Instant now, pb::FilesToWorker message);
  // The server has welcomed us, and knows nothing of what was said before.
  void on_new_link();
  void on_disk_done(Instant now, std::uint64_t number, disk::Answer answer) {
    dock_.disk.on_done(now, number, std::move(answer));
  }
  std::vector<disk::Job> take_disk_jobs() { return dock_.disk.take(); }
  // With `is_reporting`, the tally is brought up to date however lately it was told.
  void send_news(Instant now, bool is_reporting, std::vector<pb::FromWorker>& out);
  [[nodiscard]] Deadline next_deadline(bool can_talk) const;

  [[nodiscard]] std::vector<Attempt> results_held() const { return sender_.results_held(); }
  [[nodiscard]] bool has_delivered_all() const { return sender_.is_empty(); }

 private:
  [[nodiscard]] bool is_tally_told() const;

  WorkerDock dock_;
  InputCache cache_;
  Fetcher fetcher_{dock_, cache_};
  Sender sender_{dock_};
  std::map<Attempt, Workspace> running_;
  std::vector<pb::Progress> results_;
  pb::FileTally told_;
  Instant tell_at_;
};

}  // namespace towline::core
