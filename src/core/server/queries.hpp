// Answers to the requests that change nothing. Each does a bounded page of work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client.pb.h"
#include "core/files/depot.hpp"
#include "core/model/state.hpp"
#include "core/schedule/planner.hpp"
#include "core/server/roster.hpp"

namespace towline::core {

class Queries {
 public:
  Queries(Instant now, const State& state, const Roster& roster, const Planner& planner,
          const Depot& depot, const std::optional<std::string>& disk_trouble)
      : now_(now),
        state_(state),
        roster_(roster),
        planner_(planner),
        depot_(depot),
        disk_trouble_(disk_trouble) {}

  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListJobs& request) const;
  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListTasks& request) const;
  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListSubmits& request) const;
  [[nodiscard]] Result<pb::Reply> list(const pb::Request::ListWorkers& request) const;
  [[nodiscard]] pb::JobInfo describe(const Job& job, bool details) const;
  [[nodiscard]] pb::LeaseInfo describe_lease(const Job& job, Duration lease_wait) const;
  void describe_cards(const WorkerRecord& worker, pb::LeaseReply& reply) const;

  // Jobs that the server does not know count as ended.
  [[nodiscard]] bool has_ended(JobId id, bool without_close) const;
  [[nodiscard]] pb::Reply::Status status_of(const std::vector<JobId>& jobs,
                                            bool without_close) const;
  // Whether any of its tasks is still on a worker that we can hear, if only to die there.
  [[nodiscard]] bool may_say_more(JobId id) const;
  [[nodiscard]] std::optional<std::string> waits_for(const Job& job) const;

 private:
  [[nodiscard]] pb::WorkerInfo describe(const Stint& worker) const;

  Instant now_;
  const State& state_;
  const Roster& roster_;
  const Planner& planner_;
  const Depot& depot_;
  const std::optional<std::string>& disk_trouble_;
};

}  // namespace towline::core
