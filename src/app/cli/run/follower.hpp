// Follows one job for `towline run`: prints its output and its progress until it ends.
#pragma once

#include <memory>
#include <optional>

#include "app/cli/run/meter.hpp"
#include "app/cli/run/terminal.hpp"
#include "app/client/client.hpp"
#include "core/client/piece_filter.hpp"
#include "io/background.hpp"

namespace towline::app {

class Follower {
 public:
  Follower(io::EventLoop& loop, Client& client, std::uint64_t tasks, bool has_colors);

  // Ends early once `goes_on` says no, or output cannot be written.
  Result<pb::Reply::Status> follow(JobId job, const std::function<bool()>& goes_on);
  // Returns when all that was received has been printed.
  void finish();

  // 0, or errno.
  [[nodiscard]] int write_error() const { return write_error_; }

 private:
  void on_output(pb::Output output);
  void show_progress();
  void explain_delay(Instant now);
  void on_terminal(std::function<int(Terminal&)> action, io::Callback done = {});

  io::EventLoop& loop_;
  Client& client_;
  bool is_single_;
  bool has_colors_;
  std::shared_ptr<Terminal> terminal_;
  io::Background writer_;
  core::PieceFilter filter_;
  Meter meter_;
  pb::Reply::Status status_;
  std::string obstacle_;
  Deadline explain_at_;
  Deadline redraw_at_;  // None while the terminal has yet to draw the last line.
  int write_error_ = 0;
};

}  // namespace towline::app
