// Who has which units of which machine, going by nothing but what tasks are told. It throws a
// Violation if any is given out twice.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/amount.hpp"
#include "base/ids.hpp"
#include "launch.pb.h"

namespace towline::sim {

class Ledger {
 public:
  // With `is_wanted` false the server may have written the task off. Its own worker must still
  // keep its units, but the other nodes of a multi-node task may be used again.
  void take(const Attempt& attempt, const pb::WorkerConfig& worker, const pb::Launch& launch,
            bool is_wanted);
  void give_back(const Attempt& attempt) { takings_.erase(attempt); }
  void write_off(JobId job);

 private:
  struct Taking {
    std::string host;
    std::vector<std::string> nodes;         // Taken whole.
    std::map<std::string, Amount> amounts;  // By resource, and by resource and label.
    bool is_wanted = true;
  };

  void check(const Taking& taking, const pb::Hardware& hardware) const;

  std::map<Attempt, Taking> takings_;
};

}  // namespace towline::sim
