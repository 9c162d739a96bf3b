#include "io/background.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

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

TEST(Background, AnIdleThreadEndsOnlyIfItShouldAndAnotherTakesOver) {
  EventLoop loop;
  Background staying{loop};
  Background ending{loop, Background::WhenIdle::ends};
  const pid_t lasting = thread_of(staying, loop);
  const pid_t first = thread_of(ending, loop);

  const std::string entry = fmt::format("/proc/self/task/{}", first);
  for (const Instant deadline = instant() + 30s; exists(entry); loop.wait(instant() + 10ms)) {
    ASSERT_LT(instant(), deadline);
  }
  const pid_t second = thread_of(ending, loop);
  EXPECT_NE(second, first);
  EXPECT_NE(second, ::gettid());
  EXPECT_EQ(thread_of(staying, loop), lasting);
}

}  // namespace
}  // namespace towline::io
