#include "core/schedule/planner.hpp"

#include <gtest/gtest.h>

#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/schedule/reasons.hpp"
#include "sim/cluster.hpp"

namespace towline::core {
namespace {

using Named = std::map<std::string, double>;

pb::Variant asking(const Named& amounts, double weight = 1) {
  std::vector<pb::Need> needs;
  for (const auto& [name, amount] : amounts) {
    needs.push_back(make_need(name, static_cast<Amount>(amount * kUnit)));
  }
  pb::Variant variant = make_variant(needs);
  variant.set_weight(static_cast<Amount>(weight * kUnit));
  return variant;
}

pb::Variant cpus(double count) { return asking({{"cpus", count}}); }

pb::Variant nodes(std::uint32_t count) {
  pb::Variant variant = asking({});
  variant.set_nodes(count);
  return variant;
}

// Jobs and workers are numbered from 1, in the order in which they are made.
class Planning : public testing::Test, Witness {
 protected:
  struct Given {
    std::uint32_t job = 0;
    std::uint32_t worker = 0;
    std::uint64_t tasks = 0;

    auto operator<=>(const Given&) const = default;
    friend std::ostream& operator<<(std::ostream& out, const Given& given) {
      return out << given.tasks << " of job " << given.job << " to worker " << given.worker;
    }
  };
  using Plan = std::set<Given>;

  void join(const Named& amounts, pb::WorkerConfig config = {}, Deadline ends_at = {}) {
    for (const auto& [name, amount] : amounts) {
      pb::Resource& resource = *config.mutable_hardware()->add_resources();
      resource.set_name(name);
      resource.set_kind(pb::Resource::SUM);
      resource.set_size(static_cast<Amount>(amount * kUnit));
    }
    pb::Fact fact;
    fact.mutable_joined()->set_worker(raw(state.last_worker()) + 1);
    *fact.mutable_joined()->mutable_config() = std::move(config);
    state.apply(fact);
    planner.add(state.last_worker(), ends_at);
    planner.set_open(state.last_worker(), true);
  }

  void join_many(int workers, double cpus, const std::string& group = "") {
    pb::WorkerConfig config;
    config.set_group(group);
    for (; workers > 0; --workers) join({{"cpus", cpus}}, config);
  }

  void submit(std::uint32_t tasks, const Variants& variants, int priority = 0) {
    pb::Fact fact;
    fact.mutable_submitted()->set_job(raw(state.last_job()) + 1);
    pb::JobSpec& spec = *fact.mutable_submitted()->mutable_spec() = sim::array_job(tasks, 1s);
    set_variants(*spec.mutable_task(), variants);
    spec.mutable_task()->set_priority(priority);
    state.apply(fact);
  }

  // Without an outcome they are given back.
  void end(std::uint32_t job, std::uint32_t worker, std::size_t tasks,
           std::optional<Duration> ran_for = 1min) {
    pb::Fact fact;
    pb::Fact::Reported& report = *fact.mutable_reported();
    report.set_worker(worker);
    auto attempts = state.workers().at(WorkerId{worker}).attempts_of(JobId{job});
    ASSERT_GE(attempts.size(), tasks);
    for (const Attempt& attempt : std::span{attempts}.first(tasks)) {
      write_to(ran_for ? *report.add_progress()->mutable_attempt() : *report.add_returned(),
               attempt);
      if (!ran_for) continue;
      report.mutable_progress()->rbegin()->mutable_outcome();
      report.mutable_progress()->rbegin()->set_ran_for(ran_for->count());
    }
    planner.on_report(now, WorkerId{worker}, report);
    state.apply(fact, *this);
  }

  Plan plan() {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint64_t> counts;
    while (is_due(planner.next_deadline(), now)) {
      for (const Placement& placement : planner.plan(now).placements) {
        counts[{raw(placement.lot.job), raw(placement.worker)}] += placement.tasks;
        assign(placement);
      }
    }
    Plan given;
    for (const auto& [key, tasks] : counts) given.insert({key.first, key.second, tasks});
    return given;
  }

  std::string why(std::uint32_t job) {
    return why_waiting(now, state.jobs().at(JobId{job}), planner.board(), state).value_or("");
  }

  Instant now{1h};
  State state;
  Planner planner{state};
  std::vector<Placement> placements;

 private:
  void on_relieved(WorkerId worker) override { planner.on_relieved(worker); }

  void assign(const Placement& placement) {
    placements.push_back(placement);
    state.apply(assignment_of(placement, state));
  }
};

TEST_F(Planning, FillsOneWorkerBeforeTheNext) {
  join_many(40, 4);
  submit(5, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{1, 1, 4}, {1, 2, 1}}));
}

TEST_F(Planning, GoesByPriorityAndThenByAge) {
  join_many(1, 4);
  submit(1, {cpus(1)});
  submit(1, {cpus(2)});
  submit(1, {cpus(2)});
  submit(1, {cpus(1)}, 5);
  EXPECT_EQ(plan(), (Plan{{4, 1, 1}, {1, 1, 1}, {2, 1, 1}}));
}

TEST_F(Planning, PrefersTheHeavierAmongEqualPriorities) {
  join_many(1, 4);
  submit(10, {cpus(1)});
  submit(10, {asking({{"cpus", 1}}, 3)});
  EXPECT_EQ(plan(), (Plan{{2, 1, 4}}));
}

TEST_F(Planning, MixesVariantsToFillAWorker) {
  join({{"cpus", 14}, {"gpus", 2}});
  submit(10, {asking({{"cpus", 1}, {"gpus", 1}}), cpus(6)});
  EXPECT_EQ(plan(), (Plan{{1, 1, 4}}));
  EXPECT_EQ(state.workers().at(WorkerId{1}).usage.begin()->second, 2U);
}

TEST_F(Planning, LeavesSmallTasksToTheWorkerThatCanRunNoOthers) {
  join({{"cpus", 4}});
  join({{"cpus", 2}});
  submit(4, {cpus(1)});
  submit(1, {cpus(4)});
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}, {1, 2, 2}}));
}

TEST_F(Planning, EmptiesOnlyTheNearestWorkerForOneUrgentTask) {
  join_many(2, 4);
  submit(100, {cpus(1)});
  plan();
  submit(1, {cpus(4)}, 1);
  end(1, 1, 1);
  end(1, 2, 3);
  EXPECT_EQ(plan(), (Plan{{1, 1, 1}}));
  EXPECT_TRUE(planner.is_reserved(WorkerId{2}));
  end(1, 1, 2);
  EXPECT_EQ(plan(), (Plan{{1, 1, 2}}));
  end(1, 1, 4);
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}, {1, 2, 3}})) << "room that is no longer needed is used";
}

TEST_F(Planning, GivesAnUrgentJobAllTheRoomThatItCanUse) {
  join_many(1, 9);
  submit(100, {cpus(1)});
  plan();
  submit(100, {cpus(4)}, 1);
  end(1, 1, 6);
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}}));
  end(1, 1, 3);
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}, {1, 1, 1}}));
}

TEST_F(Planning, IdlesNothingThatABlockedRequestCannotUse) {
  join({{"cpus", 4}, {"gpus", 1}});
  submit(10, {cpus(64)}, 9);
  submit(10, {asking({{"cpus", 1}, {"gpus", 1}})}, 5);
  submit(10, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}, {3, 1, 3}}));
  EXPECT_EQ(why(1), "each task asks for 64 cpus, and no connected worker has more than 4");
}

TEST_F(Planning, LetsLightTasksPassALargeOneButNotForEver) {
  join_many(1, 4);
  submit(10'000, {cpus(1)});
  plan();
  submit(1, {cpus(4)});
  int passed = 0;
  for (Plan given; !given.contains({2, 1, 1}); passed += given.contains({1, 1, 1}) ? 1 : 0) {
    ASSERT_LT(passed, 40);
    end(1, 1, 1);
    given = plan();
  }
  EXPECT_GT(passed, 20);
}

TEST_F(Planning, TakesWholeWorkersOfOneGroup) {
  join_many(2, 4, "a");
  join_many(40, 4, "b");
  submit(2, {nodes(30)});
  submit(1, {nodes(41)});
  EXPECT_EQ(plan(), (Plan{{1, 3, 1}}));
  EXPECT_EQ(placements.at(0).other_workers.size(), 29U);
  EXPECT_EQ(why(2), "each task asks for 41 nodes, and no group has that many connected workers");
  submit(1000, {cpus(4)});
  EXPECT_EQ(plan().size(), 12U);
}

TEST_F(Planning, GathersWorkersForAMultiNodeTaskAmongSmallOnes) {
  for (const int priority : {1, 0}) {
    if (priority == 1) join_many(20, 1);
    if (priority == 1) submit(100'000, {cpus(1)});
    plan();
    submit(1, {nodes(18)}, priority);
    const Job& job = state.jobs().at(state.last_job());
    int turns = 0;
    for (; job.count(pb::WAITING) > 0; ++turns) {
      ASSERT_LT(turns, priority == 1 ? 40 : 250);
      const std::uint32_t worker = 1 + (turns % 20);
      if (!state.workers().at(WorkerId{worker}).held.empty()) end(1, worker, 1);
      plan();
    }
    end(raw(job.id), raw(job.at({}).worker), 1);
  }
}

TEST_F(Planning, WaitsForEnoughTasksToMeetTheMinimumUtilization) {
  pb::WorkerConfig choosy;
  choosy.set_min_utilization(0.75);
  join({{"cpus", 8}}, choosy);
  join({{"cpus", 2}});
  submit(5, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{1, 2, 2}}));
  submit(3, {cpus(1)}, -1);
  EXPECT_EQ(plan(), (Plan{{1, 1, 3}, {2, 1, 3}}));
}

TEST_F(Planning, PassesOverAnUrgentTaskThatCannotMeetTheMinimumUtilization) {
  pb::WorkerConfig choosy;
  choosy.set_min_utilization(0.5);
  join({{"cpus", 4}}, choosy);
  submit(1, {cpus(1)}, 1);
  submit(9, {cpus(4)});
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}}));
}

TEST_F(Planning, HoldsElsewhereWhenTheRoomThatIsHeldDoesNotComeFree) {
  join_many(2, 4);
  submit(1, {cpus(1)});
  plan();
  submit(7, {cpus(1)});
  plan();
  submit(10'000, {cpus(1)});
  end(2, 1, 3);
  end(2, 2, 1);
  for (const int priority : {1, 0}) {
    submit(1, {cpus(4)}, priority);
    const Job& large = state.jobs().at(state.last_job());
    for (int turns = 0; plan(), large.count(pb::WAITING) > 0; ++turns) {
      ASSERT_LT(turns, priority == 1 ? 20 : 200);
      for (const std::uint32_t worker : {1, 2}) {
        const auto& held = state.workers().at(WorkerId{worker}).held;
        const std::uint32_t job = raw(held.jobs().back());
        if (job != 1) end(job, worker, 1);
      }
    }
    end(raw(large.id), 2, 1);
  }
}

TEST_F(Planning, KeepsAnIdleWorkerForAMultiNodeTask) {
  join_many(2, 1);
  submit(1, {cpus(1)});
  plan();
  submit(1, {nodes(2)});
  plan();
  EXPECT_TRUE(planner.is_reserved(WorkerId{2}));
}

TEST_F(Planning, HoldsNoWorkerBesideAGangThatWillMakeRoomByItself) {
  join_many(3, 1);
  submit(5, {nodes(2)}, 1);
  submit(5, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{1, 1, 1}, {2, 3, 1}}));
  end(2, 3, 1);
  EXPECT_EQ(plan(), (Plan{{2, 3, 1}}));
}

TEST_F(Planning, SendsNothingAheadWhereAnUrgentTaskCouldRun) {
  join_many(2, 1);
  submit(1, {cpus(1)});
  submit(1000, {cpus(1)});
  plan();
  end(2, 2, 1, 10ms);
  plan();
  submit(1, {cpus(0.5)}, 1);
  plan();
  end(2, 2, 5, 10ms);
  EXPECT_EQ(plan(), Plan{});
}

TEST_F(Planning, HonoursTimeRequests) {
  join({{"cpus", 1}}, {}, now + 10min);
  pb::Variant long_one = cpus(1);
  long_one.set_min_time(Duration{11min}.count());
  submit(1, {long_one});
  EXPECT_EQ(plan(), Plan{});
  EXPECT_TRUE(why(1).starts_with("each task asks for 11m,"));
  join({{"cpus", 1}}, {}, now + 12min);
  EXPECT_EQ(plan(), (Plan{{1, 2, 1}}));
}

TEST_F(Planning, GivesAWorkerOfTheFirstReleaseOnlyWhatItUnderstands) {
  pb::WorkerConfig old;
  old.add_cpus(0);
  join({}, old);
  submit(1, {cpus(0.5)});
  submit(1, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}}));
  EXPECT_TRUE(why(1).contains("restart them"));
}

TEST_F(Planning, OffersWhatWasGivenBackToOthersAndOnlyLaterAgain) {
  join_many(1, 1);
  submit(1, {cpus(1)});
  plan();
  end(1, 1, 1, std::nullopt);
  EXPECT_EQ(plan(), Plan{});
  now += 1s;
  EXPECT_EQ(plan(), (Plan{{1, 1, 1}}));
  join_many(1, 1);
  end(1, 1, 1, std::nullopt);
  EXPECT_EQ(plan(), (Plan{{1, 2, 1}}));
}

TEST_F(Planning, PassesOverAJobOnlyWhereItsOutputIsStuck) {
  join_many(1, 1);
  submit(100, {cpus(1)});
  submit(100, {cpus(1)});
  plan();
  planner.on_parked(WorkerId{1}, {JobId{1}});
  join_many(1, 1);
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}, {1, 2, 1}}));
}

TEST_F(Planning, SendsAheadOnlyTasksKnownToBeShortAndNotPastAnUrgentOne) {
  join_many(1, 2);
  submit(1000, {cpus(1)});
  EXPECT_EQ(plan(), (Plan{{1, 1, 2}}));
  end(1, 1, 1, 10ms);
  EXPECT_EQ(plan(), (Plan{{1, 1, 21}}));
  end(1, 1, 5, 10ms);
  EXPECT_EQ(plan(), (Plan{{1, 1, 5}}));
  submit(1, {cpus(1)}, 1);
  end(1, 1, 20, 10ms);
  EXPECT_EQ(plan(), Plan{});
  end(1, 1, 1, 1s);
  EXPECT_EQ(plan(), (Plan{{2, 1, 1}}));
}

TEST_F(Planning, BoundsOneStep) {
  join_many(1, 60'000);
  submit(100'000'000, {cpus(1)});
  const Planner::Step step = planner.plan(now);
  EXPECT_LT(step.placements.at(0).tasks, 5000U);
  EXPECT_GE(step.effort, 1);
  EXPECT_TRUE(is_due(planner.next_deadline(), now));
}

}  // namespace
}  // namespace towline::core
