// A user: submits one job, or opens, fills and closes one. Then perhaps cancels it, and waits for
// it, taking its output if it has any.
// When a command fails the user tries it again.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "core/client/piece_filter.hpp"
#include "node/client_node.hpp"
#include "sim/network.hpp"
#include "sim/referee.hpp"

namespace towline::sim {

struct Submission {
  pb::JobSpec spec;
  std::vector<pb::Part> parts;
};

struct Errand {
  Submission first;
  std::optional<Duration> cancel_after;
  std::optional<WorkerId> worker_to_stop;
  bool forgets = false;
  std::vector<Submission> additions;  // If the first opens the job.
  bool cancels_midway = false;        // After each of those.
};

class ClientProcess : public Process {
 public:
  ClientProcess(Network& network, Referee& referee, Errand errand);

  [[nodiscard]] JobId job() const { return job_; }
  [[nodiscard]] bool forgets() const { return errand_.forgets; }
  [[nodiscard]] bool is_done() const { return is_exiting(); }

 private:
  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return caller_.next_deadline(); }

  void plan(Submission submission);
  void on_submitted(JobId job);
  void ask();
  void on_answer(const Result<pb::Reply>& reply);
  void on_output(pb::Output output);
  void check_job() const;

  Referee& referee_;
  Errand errand_;
  node::Uplink uplink_;
  core::Caller caller_{std::nullopt};
  std::deque<pb::Request> steps_;  // Before waiting.
  std::uint64_t tasks_ = 0;
  JobId job_{};
  bool is_cancel_due_ = false;
  bool has_ended_ = false;
  pb::Request::WhatCase asked_{};
  core::PieceFilter filter_;
  std::map<Attempt, std::string> printed_;
};

}  // namespace towline::sim
