// A memory cgroup for one task, of version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/fd.hpp"

namespace towline::host {

// What the paths of tasks' cgroups begin with, or nothing if none is delegated to us: by systemd,
// or in TOWLINE_CGROUP. Call it before other processes are started, since it may move this one.
Result<std::string> claim_cgroup();

class TaskCgroup {
 public:
  // It is without a door() if it could not be made.
  TaskCgroup(const std::string& prefix, std::uint64_t limit);
  TaskCgroup(const TaskCgroup&) = delete;
  TaskCgroup& operator=(const TaskCgroup&) = delete;
  ~TaskCgroup();

  // A process joins by writing "0" to it.
  [[nodiscard]] const io::Fd& door() const { return door_; }
  // Whether the kernel has killed any of its processes for want of memory.
  [[nodiscard]] bool has_overflowed() const;

 private:
  std::string path_;
  io::Fd door_;
};

}  // namespace towline::host
