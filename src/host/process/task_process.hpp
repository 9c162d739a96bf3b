// Runs one task's first process, from within a shepherd.
#pragma once

#include <sys/types.h>

#include <expected>
#include <span>
#include <vector>

#include "io/fd.hpp"
#include "launch.pb.h"

namespace towline::host {

// It ends with null, and points into the launch.
std::vector<char*> environment_of(pb::Launch& launch);

// Returns when that process has ended; its descendants may live on. `fds` are the pipes of the
// launch's piped sinks, stdout first, and then its stdin if it has one. `cgroup_door` is -1, or
// the list of processes of a cgroup that it is to join. The outcome has the largest process's peak.
//
// The new process itself makes its directories and opens its files. So when one of those calls
// hangs, the task can still be stopped like any other: by killing it.
pb::Outcome run_task_process(pb::Launch& launch, std::span<char* const> environment,
                             std::span<const io::Fd> fds, int cgroup_door);

// Its two halves. Any `input` but -1 takes the place of the launch's stdin.
std::expected<pid_t, pb::Outcome> start_task_process(pb::Launch& launch,
                                                     std::span<char* const> environment,
                                                     std::span<const io::Fd> fds, int cgroup_door,
                                                     int input = -1);
pb::Outcome await_task_process(pid_t pid);

}  // namespace towline::host
