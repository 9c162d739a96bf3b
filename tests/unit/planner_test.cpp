#include "core/schedule/planner.hpp"

#include <gtest/gtest.h>

#include "sim/cluster.hpp"

namespace towline::core {
namespace {

constexpr WorkerId kFirst{1};
constexpr WorkerId kSecond{2};

class Planning : public testing::Test {
 protected:
  using Placements = std::vector<Placement>;

  JobId submit(std::uint32_t tasks, std::uint32_t cpus, int priority = 0) {
    pb::Fact fact;
    fact.mutable_submitted()->set_job(raw(state.last_job()) + 1);
    pb::JobSpec& spec = *fact.mutable_submitted()->mutable_spec() = sim::array_job(tasks, 1s);
    spec.mutable_task()->set_cpus(cpus);
    spec.mutable_task()->set_priority(priority);
    state.apply(fact);
    return state.last_job();
  }

  Placements placed_on(const std::vector<Seat>& seats) {
    return plan(state, seats, paces).placements;
  }

  State state;
  Paces paces;
};

TEST_F(Planning, FillsOneWorkerBeforeTheNext) {
  const JobId job = submit(5, 1);
  EXPECT_EQ(placed_on({{kFirst, 4}, {kSecond, 4}, {WorkerId{3}, 4}}),
            (Placements{{kFirst, job, 4}, {kSecond, job, 1}}));
}

TEST_F(Planning, GoesByPriorityAndThenByAgeAcrossClasses) {
  const JobId old = submit(1, 1);
  const JobId wide = submit(1, 2);
  submit(1, 1);
  const JobId urgent = submit(1, 1, 5);
  EXPECT_EQ(placed_on({{kFirst, 4}}),
            (Placements{{kFirst, urgent, 1}, {kFirst, old, 1}, {kFirst, wide, 1}}));
}

TEST_F(Planning, EmptiesOnlyTheNearestWorkerForAJobThatWouldStarve) {
  submit(1, 4);
  const JobId small = submit(100, 1);
  EXPECT_EQ(placed_on({{kFirst, 4, 3}, {kSecond, 4, 1}}), (Placements{{kFirst, small, 1}}));
}

TEST_F(Planning, EmptiesAWorkerForEachBlockedTask) {
  const JobId wide = submit(3, 4, 9);
  const JobId small = submit(100, 1);
  EXPECT_EQ(placed_on({{kFirst, 4}, {kSecond, 4, 1}, {WorkerId{3}, 4, 3}, {WorkerId{4}, 4, 2}}),
            (Placements{{kFirst, wide, 1}, {WorkerId{3}, small, 1}}));
}

TEST_F(Planning, PassesOverAJobWhoseReaderIsBehind) {
  const JobId stalled = submit(100, 1);
  const JobId next = submit(100, 1);
  EXPECT_EQ(placed_on({{.worker = kFirst, .cpus = 2, .parked_jobs = {stalled}}}),
            (Placements{{kFirst, next, 2}}));
}

TEST_F(Planning, FillsInAroundAJobThatRunsOrCouldNeverRun) {
  submit(10, 64, 9);
  const JobId pairs = submit(10, 2, 5);
  const JobId singles = submit(10, 1);
  EXPECT_EQ(placed_on({{kFirst, 3}}), (Placements{{kFirst, pairs, 1}, {kFirst, singles, 1}}));
}

TEST_F(Planning, SendsAheadOnlyTasksKnownToBeShort) {
  const JobId job = submit(1000, 1);
  EXPECT_EQ(placed_on({{kFirst, 2, 2}}), Placements{});
  paces.observe(job, 10ms);
  EXPECT_EQ(placed_on({{kFirst, 2, 2}}), (Placements{{kFirst, job, 20}}));
  EXPECT_EQ(placed_on({{kFirst, 2, 2, true}}), Placements{});
  paces.observe(job, 1s);
  EXPECT_EQ(placed_on({{kFirst, 2, 2}}), Placements{});
}

TEST_F(Planning, BoundsOneStep) {
  submit(100'000'000, 1);
  const Plan step = plan(state, {{kFirst, 60'000}}, paces);
  EXPECT_TRUE(step.cut_short);
  EXPECT_LT(step.placements.at(0).tasks, 60'000U);
}

}  // namespace
}  // namespace towline::core
