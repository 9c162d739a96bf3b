// The stdout and stderr of `towline run`: task output, with a status line kept below it.
//
// Its writes block when the reader is slow, so it belongs on a thread of its own.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "io/fd.hpp"
#include "relay.pb.h"

namespace towline::app {

class Terminal {
 public:
  // Live output appears as it comes. Otherwise each task's appears in one piece when it ends.
  explicit Terminal(bool is_live);

  // These give 0, or the errno of the first write that ever failed.
  int print(std::span<const pb::Piece> pieces);
  int show_status(std::string line);
  int say(const std::string& line);
  // Prints what tasks that never ended had written, and takes the status line away.
  int finish();

 private:
  // One channel of one task. It spills to a temporary file when it grows large.
  struct Held {
    io::Fd file;
    std::string tail;
  };

  struct TaskOutput {
    std::uint32_t instance = 0;
    std::array<Held, 2> channels;
  };

  void accept(const pb::Piece& piece);
  static void hold(Held& held, std::string_view data);
  void release(TaskOutput& output);
  void write(int fd, std::string_view bytes);
  void erase_status();
  int redraw();

  bool is_live_;
  bool stdout_is_terminal_;
  bool stdout_is_pipe_;
  Instant echo_over_at_;  // When `| tee` and the like should have passed on what we last wrote.
  std::map<TaskId, TaskOutput> tasks_;
  std::string status_;
  bool status_is_drawn_ = false;
  bool is_mid_line_ = false;
  int error_ = 0;
};

}  // namespace towline::app
