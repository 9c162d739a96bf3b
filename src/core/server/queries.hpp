// Answers to the requests that change nothing. Each does a bounded page of work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client.pb.h"
#include "core/model/state.hpp"
#include "core/server/roster.hpp"

namespace towline::core {

class Queries {
 public:
  Queries(const State& state, const Roster& roster, const std::optional<std::string>& disk_trouble)
      : state_(state), roster_(roster), disk_trouble_(disk_trouble) {}

  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListJobs& request) const;
  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListTasks& request) const;
  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListWorkers& request) const;

  // Jobs that the server does not know count as ended.
  [[nodiscard]] pb::Reply::Status status_of(const std::vector<JobId>& jobs) const;
  // Whether any of its tasks is still on a worker that we can hear, if only to die there.
  [[nodiscard]] bool may_say_more(JobId job) const;

 private:
  [[nodiscard]] pb::JobInfo describe(const Job& job, bool details) const;
  [[nodiscard]] pb::WorkerInfo describe(const WorkerRecord& worker) const;
  [[nodiscard]] std::optional<std::string> waits_for(const Job& job) const;

  const State& state_;
  const Roster& roster_;
  const std::optional<std::string>& disk_trouble_;
  mutable std::optional<std::vector<Seat>> seats_;  // Made once, if at all.
};

}  // namespace towline::core
