// A user: submits one job, perhaps cancels it, and waits for it, taking its output if it has any.
// When a command fails the user tries it again.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/client/piece_filter.hpp"
#include "node/client_node.hpp"
#include "sim/network.hpp"
#include "sim/referee.hpp"

namespace towline::sim {

struct Errand {
  pb::JobSpec job;
  std::optional<Duration> cancel_after;
  std::optional<WorkerId> worker_to_stop;
  bool forgets = false;
};

class ClientProcess : public Process {
 public:
  ClientProcess(Network& network, Referee& referee, Errand errand);

  [[nodiscard]] JobId job() const { return job_; }
  [[nodiscard]] bool is_done() const { return is_exiting(); }

 private:
  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return caller_.next_deadline(); }

  void ask();
  void on_answer(const Result<pb::Reply>& reply);
  void on_output(pb::Output output);
  void check_job() const;

  Referee& referee_;
  Errand errand_;
  node::Uplink uplink_;
  core::Caller caller_{std::nullopt};
  JobId job_{};
  bool is_cancel_due_ = false;
  bool has_ended_ = false;
  pb::Request::WhatCase asked_{};
  core::PieceFilter filter_;
  std::map<Attempt, std::string> printed_;
};

}  // namespace towline::sim
