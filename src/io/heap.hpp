// Gives freed memory back to the system, for a process that runs for weeks.
//
// glibc by itself gives back only the top of its heap, so one small record that is made during a
// burst keeps all the burst's memory for good.
#pragma once

#include "base/time.hpp"

namespace towline::io {

void trim_heap();

class HeapTrimmer {
 public:
  // It sets glibc's thresholds for the whole process.
  HeapTrimmer();

  // Call it after each step of work, and at the time that it gives.
  Deadline sweep();

 private:
  Duration pause_;
  Deadline due_at_;
};

}  // namespace towline::io
