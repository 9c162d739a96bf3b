// A shepherd's process that runs one call after another, so that it need not start for each.
//
// Its stdin is a socket of whole messages:
//
//   a call      the working directory, NUL and the entry, with three descriptors: stdout, stderr
//               and a file with the task's input
//   an answer   the exit code and the peak memory in KiB as 32-bit numbers, the cpu seconds as a
//               32-bit float, and the error's text. It has closed the descriptors by then
//
// It exits when that socket is closed. Until its first call, it has that call's stdout and stderr.
#pragma once

#include <sys/types.h>

#include <span>

#include "io/fd.hpp"
#include "launch.pb.h"

namespace towline::host {

class Interpreter {
 public:
  // Starts the launch's program unless it is up. The arguments are as for run_task_process().
  pb::Outcome call(pb::Launch& launch, std::span<const io::Fd> fds, int cgroup_door);

  [[nodiscard]] bool is_up() const { return static_cast<bool>(socket_); }
  [[nodiscard]] bool can_take(const pb::Launch& launch) const;
  // Tells it to exit. Ending its tree is the caller's task.
  void dismiss() { socket_ = {}; }

 private:
  [[nodiscard]] bool has_exited() const;
  pb::Outcome await_answer();

  io::Fd socket_;
  pid_t pid_ = 0;
  std::uint64_t kind_ = 0;
};

}  // namespace towline::host
