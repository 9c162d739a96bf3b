// The holder's side of a lease: it takes the cards at the worker's door, runs the command as its
// own child, and ends that when it is told to. All of this blocks.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "host/process/keeper.hpp"
#include "io/fd.hpp"
#include "leases.pb.h"

namespace towline::host {

// Replaces this process, or says why it cannot. `env` is as in a Launch.
pb::Outcome become_command(std::vector<std::string> command, std::string env);

class Tenure {
 public:
  struct End {
    pb::Outcome outcome;
    bool was_drained = false;
    int signal = 0;  // That this process got, if it is to end by it too.
  };

  // Nothing if the worker has taken the grant back.
  static Result<std::optional<Tenure>> take(const std::string& door, const Attempt& attempt,
                                            std::uint64_t secret);

  // With our terminal, descriptors and process group. An empty command only holds the cards.
  void start(std::vector<std::string> command);
  // Gives the cards back.
  End wait(Deadline hold_until, const std::function<void(const std::string&)>& on_drain) &&;

 private:
  Result<> post_guards();
  Result<> start_keeper();
  void on_signal();
  void hear_worker(const std::function<void(const std::string&)>& on_drain);
  void reap();

  io::Fd worker_;
  io::Fd signals_;
  // We and the keeper hold both ends. When neither of us is left, the kernel kills the command.
  io::FdPair tripwire_;
  sigset_t mask_before_{};
  std::string env_;
  pid_t child_ = 0;
  std::optional<Keeper> keeper_;
  std::set<pid_t> spared_;  // The keeper, while it lives.
  Deadline kill_at_;
  std::optional<pb::Outcome> outcome_;
  End end_;
};

}  // namespace towline::host
