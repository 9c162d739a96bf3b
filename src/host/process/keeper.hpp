// The keeper is a small process beside each worker, in a session of its own, which outlives it.
//
// It forks the shepherds, so that the worker never has to fork. It kills a worker that is still
// there when its lease has run out. And when the worker is dead and every task with it, the keeper
// carries out its will: the one party that can truthfully tell the server so. `towline run` and a
// lease have a keeper too, only for their end.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/time.hpp"
#include "io/fd.hpp"

namespace towline::host {

// Not "towline", so that `pkill towline` leaves it to clean up.
inline constexpr std::string_view kKeeperName = "tl-keeper";

// The worker's handle on its keeper.
class Keeper {
 public:
  static Result<Keeper> start();

  // Gives the two sockets to a new shepherd, which can be written to at once: for tasks, and for
  // orders.
  Result<std::pair<io::Fd, io::Fd>> hire_shepherd();
  void kill_me_at(Instant deadline);
  void bequeath(std::string_view will);
  // Whatever has a path that begins like this is to be removed at the end.
  void remove_at_end(std::string_view prefix);
  // Likewise, the processes with that NAME=VALUE are to be killed.
  void kill_at_end(std::string_view variable);
  // And this one with its descendants, whatever their variables. Zero takes that back.
  void kill_tree_at_end(pid_t root);
  // Until all that is done.
  void keep_open(const io::Fd& file);
  // For a worker that leaves nothing to do. Waits briefly for the keeper to exit.
  void dismiss();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // It becomes readable only when the keeper is dead.
  [[nodiscard]] const io::Fd& socket() const { return socket_; }

 private:
  Keeper(pid_t pid, io::Fd socket) : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  io::Fd socket_;
};

// The keeper's own life. It ends with the worker's last will, once that and all tasks are dead.
void run_keeper(const std::function<void(std::string_view)>& execute_will);

}  // namespace towline::host
