// What task counts and outcomes mean to a user.
#pragma once

#include <cstdint>
#include <string>

#include "client.pb.h"

namespace towline::core {

inline std::uint64_t unfinished(const pb::TaskCounts& counts) {
  return counts.waiting() + counts.running();
}

inline std::uint64_t total(const pb::TaskCounts& counts) {
  return unfinished(counts) + counts.finished() + counts.failed() + counts.canceled() +
         counts.aborted();
}

std::uint64_t count_of(const pb::TaskCounts& counts, pb::TaskState state);

pb::TaskState job_state(const pb::TaskCounts& counts, bool is_open = false);

std::string explain(const pb::Outcome& failure);

// What a shell would give for a command that failed in this way.
int exit_status(const pb::Outcome& failure);

}  // namespace towline::core
