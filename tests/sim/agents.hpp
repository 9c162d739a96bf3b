// The launch agents that are really alive. Once its task has started, an agent may have ranks, and
// so counts as part of that attempt. It throws a Violation if one is in the way of other work.
#pragma once

#include <map>
#include <string>

#include "base/ids.hpp"
#include "launch.pb.h"

namespace towline::sim {

class Agents {
 public:
  // Gives its contact. `is_unleashed` if its worker may run on after the server has given it up.
  std::string on_start(Token worker, const Attempt& attempt, bool is_unleashed);
  void on_exit(Token worker) { alive_.erase(worker); }
  // Of a task, and not of an agent.
  void on_launch(Token worker, const Attempt& attempt, const pb::Launch& launch);

  [[nodiscard]] std::size_t alive() const { return alive_.size(); }

 private:
  struct Agent {
    Attempt attempt;
    std::string contact;
    bool is_unleashed = false;
    bool may_have_ranks = false;
  };

  void put_to_use(const Attempt& attempt, const std::string& contact);

  std::map<Token, Agent> alive_;
  int started_ = 0;
};

}  // namespace towline::sim
