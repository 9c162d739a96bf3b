#include "core/model/policy.hpp"

#include <gtest/gtest.h>

#include "base/limits.hpp"
#include "base/signals.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"

namespace towline::core {
namespace {

// How long the task rests before each further attempt, if all end in that way.
std::vector<Duration> rests_of(const pb::Policy& policy, const pb::Outcome& failure) {
  std::vector<Duration> rests;
  for (pb::Reruns reruns; judge_failure(policy, failure, {}, reruns);) {
    rests.emplace_back(reruns.rests_until());
  }
  return rests;
}

TEST(Policy, DoublesTheDelayUpToAnHourButKeepsALongerOne) {
  pb::Policy policy;
  policy.set_retries(4);
  policy.set_retry_delay(Duration{20min}.count());
  const pb::Outcome failure = make_outcome(pb::Outcome::EXITED, 1);
  EXPECT_EQ(rests_of(policy, failure), (std::vector<Duration>{20min, 40min, 1h, 1h}));
  policy.set_retry_delay(Duration{3h}.count());
  EXPECT_EQ(rests_of(policy, failure), std::vector<Duration>(4, 3h));
}

TEST(Policy, MatchesRetryOnAgainstWhatAShellWouldGive) {
  pb::Policy policy;
  policy.set_retries(1);
  policy.add_retry_on(124);
  policy.add_retry_on(139);
  EXPECT_EQ(rests_of(policy, make_outcome(pb::Outcome::TIMED_OUT)).size(), 1U);
  EXPECT_EQ(rests_of(policy, make_outcome(pb::Outcome::SIGNALED, 11)).size(), 1U);
  EXPECT_EQ(rests_of(policy, make_outcome(pb::Outcome::EXITED, 11)).size(), 0U);
}

TEST(Policy, GrowsTheLimitAndTheRequestTogether) {
  pb::TaskSpec task;
  task.set_cpus(1);
  set_memory(task, 100 * limits::kMiB);
  task.mutable_policy()->set_memory_factor(1.5);
  EXPECT_EQ(rests_of(task.policy(), make_outcome(pb::Outcome::OUT_OF_MEMORY)).size(), 3U);
  EXPECT_EQ(rests_of(task.policy(), make_outcome(pb::Outcome::EXITED, 137)).size(), 0U);
  grow_memory(task, 3);
  EXPECT_EQ(task.policy().memory(), 338 * limits::kMiB);
  EXPECT_EQ(variants_of(task).front().needs(1).amount(), 338 * kUnit);
}

TEST(Signals, AreKnownByNameOrNumber) {
  for (const char* text : {"USR1", "SIGusr1", "10"}) EXPECT_EQ(parse_signal(text).value(), 10U);
  for (const char* text : {"", "SIG", "0", "65"}) EXPECT_FALSE(parse_signal(text)) << text;
}

}  // namespace
}  // namespace towline::core
