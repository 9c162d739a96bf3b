// What follows from a task's policy, and from the edits of its job.
#pragma once

#include <optional>
#include <string>

#include "base/result.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

Result<> validate_policy(const pb::TaskSpec& task);

inline bool is_empty(const pb::Policy& policy) { return policy.ByteSizeLong() == 0; }

// The life that a worker must have left. A task is of no use there if it is warned at once.
Duration time_needed(const pb::Policy& policy, const pb::Variant& variant);

// Both the limit and the request. 0 takes them away.
void set_memory(pb::TaskSpec& task, std::uint64_t bytes);
void grow_memory(pb::TaskSpec& task, std::uint32_t steps);
void apply_edit(const pb::Edit& edit, pb::TaskSpec& task);

bool asks_for_requeue(const pb::Policy& policy, const pb::Outcome& outcome);
// Whether the machine could be to blame.
bool may_be_the_workers_fault(const pb::Policy& policy, const pb::Outcome& failure);
// Whether it runs again at no cost if its worker is benched.
bool is_pardonable(const pb::Policy& policy, const pb::Outcome& failure);

// Why a task that has failed runs again, if it does. Notes the cost and the rest in `reruns`.
std::optional<pb::PastAttempt::Sequel> judge_failure(const pb::Policy& policy,
                                                     const pb::Outcome& failure, WallTime now,
                                                     pb::Reruns& reruns);

// Whether the output of a task's attempts is set aside, and not overwritten by the next.
bool keeps_outputs(const pb::Policy& policy, const pb::Reruns& reruns);
// What that adds to the name of the file.
std::string aside_suffix(std::uint32_t instance);

}  // namespace towline::core
