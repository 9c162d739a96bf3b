#include "io/background.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>

#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::io {
namespace {

pid_t thread_of(Background& background, EventLoop& loop) {
  pid_t thread = 0;
  background.run([] { return ::gettid(); }, [&](pid_t id) { thread = id; });
  while (thread == 0) loop.wait({});
  return thread;
}

int niceness_of(pid_t thread) { return ::getpriority(PRIO_PROCESS, static_cast<id_t>(thread)); }

TEST(Background, AnIdleThreadEndsOnlyIfItShouldAndAnotherTakesOver) {
  EventLoop loop;
  Background staying{loop};
  Background ending{&staying};
  const pid_t lasting = thread_of(staying, loop);
  const pid_t first = thread_of(ending, loop);

  const std::string entry = fmt::format("/proc/self/task/{}", first);
  for (const Instant deadline = instant() + 30s; exists(entry); loop.wait(instant() + 10ms)) {
    ASSERT_LT(instant(), deadline);
  }
  const pid_t second = thread_of(ending, loop);
  EXPECT_EQ((std::set{first, second, lasting, ::gettid()}).size(), 4);
  EXPECT_EQ(thread_of(staying, loop), lasting);
}

TEST(Background, ANiceThreadIsNicerThanItsProgramAndTheOnlyOneThatIs) {
  const int usual = niceness_of(::gettid());
  EventLoop loop;
  Background staying{loop};
  Background ending{&staying, 3};
  std::optional<int> niceness;
  ending.run([] { return niceness_of(::gettid()); }, [&](int seen) { niceness = seen; });
  while (!niceness) loop.wait({});

  EXPECT_EQ(niceness, std::min(usual + 3, PRIO_MAX - 1));
  EXPECT_EQ(niceness_of(thread_of(staying, loop)), usual);
  EXPECT_EQ(niceness_of(::gettid()), usual);
}

TEST(Background, WithoutRoomForAThreadTheStandbyDoesTheChoreAtItsOwnPriority) {
  EventLoop loop;
  Background staying{loop};
  Background ending{&staying, 3};
  const pid_t lasting = thread_of(staying, loop);

  pthread_attr_t usual;
  pthread_attr_t impossible;
  ::pthread_getattr_default_np(&usual);
  ::pthread_attr_init(&impossible);
  ::pthread_attr_setstacksize(&impossible, std::size_t{1} << 60U);
  ::pthread_setattr_default_np(&impossible);
  EXPECT_EQ(thread_of(ending, loop), lasting);
  ::pthread_setattr_default_np(&usual);
  EXPECT_EQ(niceness_of(lasting), niceness_of(::gettid()));
}

}  // namespace
}  // namespace towline::io
