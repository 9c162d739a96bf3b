// Answers `towline why`: every task that waits gets a reason.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "client.pb.h"
#include "core/files/depot.hpp"
#include "core/schedule/planner.hpp"
#include "core/schedule/reasons.hpp"
#include "core/server/roster.hpp"

namespace towline::core {

// The kind of reason that stands for none, which is a bug.
inline constexpr std::string_view kNoReason = "unknown";

struct Inquiry {
  using Reasons = google::protobuf::RepeatedPtrField<pb::Reason>;

  [[nodiscard]] Reasons about(const Job& job) const;
  [[nodiscard]] Reasons about(const Job& job, Place place) const;

  Instant now;
  WallTime wall;
  const State& state;
  const Roster& roster;
  const Planner& planner;
  const Depot& depot;
  std::optional<Reason> pause;  // Why the server hands out no tasks at all.
  std::function<pb::QueueInfo(QueueId)> describe_queue;

 private:
  void add(Reasons& reasons, std::optional<Reason> reason, std::uint64_t tasks) const;
  [[nodiscard]] std::optional<Reason> why_ready(const Job& job, const Lot& lot) const;
  [[nodiscard]] Reason why_assigned(const Job& job, TaskId task, WorkerId worker) const;
  [[nodiscard]] Reason why_resting(WallTime until) const;
};

}  // namespace towline::core
