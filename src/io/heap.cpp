#include "io/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <ctime>

#include "io/system.hpp"

namespace towline::io {
namespace {

constexpr Duration kShortestPause = 2s;
constexpr Duration kLongestPause = 60s;
constexpr int kPausePerTrim = 1000;  // A large heap with many holes takes long.

// Not the clock, which also counts the turns of others on a busy machine.
Duration cpu_time_of_thread() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (time.tv_sec * 1s) + (time.tv_nsec * 1ns);
}

}  // namespace

void trim_heap() { ::malloc_trim(0); }

// Otherwise, once glibc has freed one large block, each thread keeps up to twice that much.
HeapTrimmer::HeapTrimmer() : pause_(kShortestPause) {
  ::mallopt(M_TRIM_THRESHOLD, 128 << 10);
  ::mallopt(M_TOP_PAD, 16 << 10);  // No trim takes this from a thread's heap, even after its end.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);  // Chunks of files and of output stay in the heap.
}

Deadline HeapTrimmer::sweep() {
  const Instant now = instant();
  if (!due_at_) due_at_ = now + pause_;
  if (now < *due_at_) return due_at_;
  const Duration before = cpu_time_of_thread();
  trim_heap();
  pause_ =
      std::clamp(kPausePerTrim * (cpu_time_of_thread() - before), kShortestPause, kLongestPause);
  due_at_.reset();
  return {};
}

}  // namespace towline::io
