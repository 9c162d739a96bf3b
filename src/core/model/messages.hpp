// Conversions between the base types and their form in messages and facts.
#pragma once

#include <string>

#include "base/id_set.hpp"
#include "base/ids.hpp"
#include "base/result.hpp"
#include "model.pb.h"

namespace towline::core {

using IdRanges = google::protobuf::RepeatedPtrField<pb::IdRange>;

Result<IdSet> id_set_from(const IdRanges& ranges);
void write_to(IdRanges& ranges, const IdSet& ids);

inline Attempt attempt_from(const pb::Attempt& message) {
  return {JobId{message.job()}, TaskId{message.task()}, message.instance()};
}

inline void write_to(pb::Attempt& message, const Attempt& attempt) {
  message.set_job(raw(attempt.job));
  message.set_task(raw(attempt.task));
  message.set_instance(attempt.instance);
}

pb::Outcome make_outcome(pb::Outcome::Kind kind, int code = 0, std::string message = {});

inline bool is_success(const pb::Outcome& outcome) {
  return outcome.kind() == pb::Outcome::EXITED && outcome.code() == 0;
}

inline bool has_ended(pb::TaskState state) {
  return state == pb::FINISHED || state == pb::FAILED || state == pb::CANCELED ||
         state == pb::ABORTED;
}

inline bool is_crash(pb::Departure departure) {
  return departure == pb::CONNECTION_LOST || departure == pb::HEARTBEAT_LOST;
}

inline bool is_relayed(const pb::TaskSpec& task) {
  return task.out().kind() == pb::Sink::RELAY || task.err().kind() == pb::Sink::RELAY;
}

}  // namespace towline::core
