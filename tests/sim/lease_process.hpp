// A `lease run`, as far as the server sees it. Its command runs as a task of the worker's.
#pragma once

#include "base/ids.hpp"
#include "node/client_node.hpp"
#include "sim/network.hpp"

namespace towline::sim {

// The command runs for at most `longest`.
pb::LeaseRequest lease_on(const std::string& machine, const pb::Terms& terms, Duration longest);

class LeaseProcess : public Process {
 public:
  LeaseProcess(Network& network, pb::LeaseRequest request);

  [[nodiscard]] bool is_done() const { return is_exiting(); }
  [[nodiscard]] JobId id() const { return JobId{latest.id()}; }

  pb::LeaseInfo latest;
  std::uint32_t grants = 0;

 private:
  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return caller_.next_deadline(); }

  void ask();
  void check_refusal() const;

  pb::LeaseRequest request_;
  node::Uplink uplink_;
  core::Caller caller_{std::nullopt};
};

}  // namespace towline::sim
