// Finding and ending the descendants of this process, without cgroups.
//
// A process that leaves its session, or whose parent dies, is still found, provided that
// adopt_orphans() was called before it was started: the kernel then hands it to us, not to init.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace towline::host {

void adopt_orphans();

// Parents before their children. Gives how many there were. The `spared` keep their subtrees too.
std::size_t signal_descendants(int signal, const std::set<pid_t>& spared = {});

// To those that have a handler for it, or if none has, to all. So neither a script around a program
// that listens, nor a program under a script that does, is killed by it. False if there were none.
bool signal_listeners(int signal);

// Once each. They are stopped meanwhile, so that none can start a process which is missed.
// False if there were none.
bool terminate_descendants(const std::set<pid_t>& spared = {}, int signal = SIGTERM);

std::vector<pid_t> descendants();

// What follows the label in one of a process's files of "Label: value" lines.
std::uint64_t number_after(std::string_view label, std::string_view lines, int base = 10);

// The NAME=VALUE that it was started with, each ended by a zero. Empty if we may not see them.
std::string environment_of(pid_t pid);

void kill_tree(pid_t root);
// For a tree whose root has died: kills each process that was started with that NAME=VALUE, and its
// descendants. False if there was none.
bool kill_marked(std::string_view variable);

// Reaps children until there are none, or until `deadline`. SIGCHLD must be blocked.
bool wait_until_childless(Instant deadline);

// 0 if it is gone.
pid_t parent_of(pid_t pid);

// A zombie is dead. A reused pid passes for alive, which errs on the safe side.
bool is_alive(pid_t pid);

}  // namespace towline::host
