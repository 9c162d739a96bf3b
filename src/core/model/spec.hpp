// What makes a submit acceptable. Clients check it for a quick answer, and the server for safety.
#pragma once

#include "base/id_set.hpp"
#include "base/result.hpp"
#include "model.pb.h"

namespace towline::core {

Result<> validate(const pb::TaskSpec& task);
// Gives an array's task ids. What is in parts is checked as they arrive.
Result<IdSet> validate(const pb::JobSpec& spec);

inline bool follows_others(const pb::JobSpec& spec) {
  return !spec.after().empty() || !spec.after_any().empty();
}
inline bool has_gate(const pb::JobSpec& spec) {
  return follows_others(spec) || spec.max_running() > 0;
}

// Whether it uses nothing that a peer of the first release would ignore.
bool is_plain(const pb::TaskSpec& task);
bool is_plain(const pb::JobSpec& spec);

// The whole spec of a task in a graph: see pb::GraphTask.
pb::TaskSpec inherit(pb::TaskSpec own, const pb::TaskSpec& graph);

}  // namespace towline::core
