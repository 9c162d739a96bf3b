#include "core/cloud/joining.hpp"

#include <gtest/gtest.h>

#include "base/limits.hpp"

namespace towline::core {
namespace {

class Joining : public testing::Test {
 protected:
  using enum Admission::Verdict;
  static constexpr WallTime kAskedAt{1'800'000'000s};

  Joining() {
    queue.set_id(1);
    queue.mutable_spec()->set_manager(pb::WorkerConfig::EC2);
    queue.mutable_order()->set_token(7);
    queue.mutable_order()->set_asked_at(to_unix_ns(kAskedAt));
    claim = JoinClaim::of(queue.order());
    instance.set_queue(1);
    instance.set_number(1);
    instance.set_token(7);
    instance.set_id("i-1");
    instance.set_state(pb::Allocation::QUEUED);
  }

  [[nodiscard]] Admission::Verdict verdict_on(std::string_view id, Duration after = 0s) const {
    Queues queues;
    queues.apply(queue);
    queues.apply(instance);
    return judge_join(queues, claim, id, kAskedAt + after).verdict;
  }

  pb::Queue queue;
  pb::Allocation instance;
  JoinClaim claim;
};

TEST_F(Joining, AnUnknownInstanceWaitsOnlyWhileItsOrderIsInDoubt) {
  EXPECT_EQ(verdict_on("i-2"), too_early);
  queue.clear_order();
  EXPECT_EQ(verdict_on("i-2"), refused);
  EXPECT_EQ(verdict_on(""), refused);
  EXPECT_EQ(verdict_on("i-1"), granted);
}

TEST_F(Joining, ATokenExpires) {
  EXPECT_EQ(verdict_on("i-1", limits::kJoinTokenLife - 1s), granted);
  EXPECT_EQ(verdict_on("i-1", limits::kJoinTokenLife), refused);
}

TEST_F(Joining, ATokenIsForItsOwnOrder) {
  claim.order = 8;
  EXPECT_EQ(verdict_on("i-1"), refused);
}

TEST_F(Joining, NoneJoinsAfterItsWorker) {
  instance.set_has_booted(true);
  EXPECT_EQ(verdict_on("i-1"), refused);
}

TEST_F(Joining, NoneJoinsThatIsUnwanted) {
  instance.set_is_unwanted(true);
  EXPECT_EQ(verdict_on("i-1"), refused);
  instance.set_is_unwanted(false);
  queue.set_is_removed(true);
  EXPECT_EQ(verdict_on("i-1"), refused);
}

}  // namespace
}  // namespace towline::core
