#include "io/heap.hpp"

#include <gtest/gtest.h>

#include <list>
#include <thread>

#include "base/limits.hpp"
#include "host/process/tree.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::io {
namespace {

std::uint64_t resident_mib() {
  const std::string status = read_file("/proc/self/status", limits::kMiB).value();
  return host::number_after("RssAnon:", status, 10) / 1024;
}

TEST(HeapTrimmer, GivesBackABurstBelowARecordThatStays) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer has a heap of its own";
#endif
  HeapTrimmer trimmer;
  std::list<std::string> records(64 << 10, std::string(1 << 10, 'x'));
  const std::uint64_t at_peak = resident_mib();
  records.erase(records.begin(), std::prev(records.end()));

  const Instant due = trimmer.sweep().value();
  ASSERT_GT(resident_mib(), at_peak - 8) << "glibc has given it back by itself";
  std::this_thread::sleep_for(due - instant());
  EXPECT_FALSE(trimmer.sweep()) << "an idle process must not be woken again";
  EXPECT_LT(resident_mib(), at_peak - 56);
}

}  // namespace
}  // namespace towline::io
