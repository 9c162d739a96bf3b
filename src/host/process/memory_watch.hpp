// Holds a shepherd's task to its --mem, from a thread of its own, and kills its whole tree if it
// takes more. A cgroup, where there is one, also stops what grows faster than this looks.
//
// What counts is memory that the kernel cannot drop: anonymous and shared, but not cached files.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "host/process/cgroup.hpp"
#include "model.pb.h"

namespace towline::host {

class MemoryWatch {
 public:
  // Throws std::system_error if the machine has no room for a thread.
  MemoryWatch(std::uint64_t limit, const std::string& cgroup_prefix);

  [[nodiscard]] int cgroup_door() const { return cgroup_.door().get(); }
  // Once the tree is gone. Puts the peak in, and makes it OUT_OF_MEMORY if it was.
  void finish(pb::Outcome& outcome);

 private:
  void watch(const std::stop_token& stop);

  std::uint64_t limit_;
  TaskCgroup cgroup_;
  std::uint64_t peak_ = 0;
  bool is_over_ = false;
  std::jthread thread_;
};

}  // namespace towline::host
