// Named lives of allocation queues.
#include <gtest/gtest.h>

#include "core/model/resources.hpp"
#include "sim/cluster.hpp"

namespace towline::sim {
namespace {

using core::Standing;

class FleetScenario : public testing::Test {
 protected:
  FleetScenario() {
    manager.node = worker_config(1);
    cluster.server().ask(add_queue(1, 1, 1, 10min, 2s));
  }

  const core::QueueRecord& queue() {
    return cluster.server().state().queues().all().at(QueueId{1});
  }
  [[nodiscard]] core::TaskRecord task() const {
    return cluster.referee.durable().jobs().at(JobId{1}).at({});
  }

  // It runs until somebody ends it.
  void start_long_task() {
    pb::JobSpec job = array_job(1, 1000h);
    job.mutable_task()->set_crash_limit(1);
    cluster.add_client({{job}});
    cluster.run_for(1s);
    await_instance(0);
  }

  void await_instance(std::uint32_t instance, Duration limit = 30s) {
    cluster.run_until([&] { return task().state == pb::RUNNING && task().instance == instance; },
                      limit);
  }

  void finish() {
    cluster.settle();
    cluster.run_until([&] { return manager.living() == 0 && cluster.open_allocations() == 0; });
  }

  void restart_server() {
    cluster.server().kill();
    cluster.start_server();
  }

  Cluster cluster{7};
  Manager& manager = cluster.manager;
};

TEST_F(FleetScenario, ACrashDuringASubmissionLeavesOneAllocation) {
  manager.lag = kTuning.lag / 2;
  manager.longest_wait = 100s;
  cluster.on_next_call = [&] { cluster.timeline.after(0s, [&] { restart_server(); }); };
  cluster.add_client({{array_job(1, 1s)}});
  finish();
  EXPECT_EQ(manager.jobs().size(), 1U);
  EXPECT_TRUE(cluster.timeline.probes.contains("job found by its token"));
}

TEST_F(FleetScenario, AnAllocationThatWorksBeforeItsIdIsKnownIsNoSurplus) {
  cluster.on_next_call = [&] {
    manager.down_until = cluster.timeline.now() + 1min;
    cluster.timeline.after(0s, [&] { restart_server(); });
  };
  start_long_task();
  cluster.run_for(3min);
  EXPECT_EQ(queue().open.at(1).state(), pb::Allocation::RUNNING);
  EXPECT_EQ(task().instance, 0U);
}

TEST_F(FleetScenario, ANightOfRefusalsCostsFewCallsAndEndsByItself) {
  // At the simulation's pace, this is a night of twelve hours.
  const Duration night = 12 * 720 * kTuning.tick;
  manager.down_until = cluster.timeline.now() + night;
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_for(night);
  EXPECT_LT(manager.calls, 120U);
  EXPECT_LE(queue().open.size() + queue().past.size(), 1U);
  cluster.run_until([&] { return task().state == pb::FINISHED; }, 200 * kTuning.tick);
}

TEST_F(FleetScenario, BrokenNodesAreProbedRarelyEvenAfterARestart) {
  manager.broken_until = cluster.timeline.now() + 1h;
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_for(1s);
  cluster.run_until([&] { return queue().queue.boot_failures() == 3; });
  cluster.run_for(1s);
  restart_server();
  cluster.run_for(kTuning.probe_interval() - 1s);
  EXPECT_EQ(manager.jobs().size(), 3U);
  cluster.run_until([&] { return task().state == pb::FINISHED; }, 2h);
  EXPECT_LE(manager.jobs().size(), 8U);
  EXPECT_EQ(queue().queue.boot_failures(), 0U);
}

TEST_F(FleetScenario, PreemptionAndWalltimeCostATaskNothing) {
  start_long_task();
  manager.requeue_delay = 2 * kTuning.lag;  // As with Slurm.
  std::uint32_t instance = 0;
  for (const Standing standing : {Standing::preempted, Standing::waiting, Standing::canceled}) {
    for (const bool with_warning : {true, false}) {
      manager.evict(standing, with_warning);
      await_instance(++instance, 1min);
    }
  }
  await_instance(++instance, 11min);
  EXPECT_EQ(task().crashes, 0U);
  EXPECT_EQ(queue().queue.boot_failures(), 0U);
}

TEST_F(FleetScenario, ANodeThatFailsCountsAgainstItsTasksAtOnce) {
  start_long_task();
  manager.evict(Standing::failed, false);
  cluster.run_until([&] { return task().state == pb::FAILED; }, 30s);
}

TEST_F(FleetScenario, AForgottenJobProvesNoDeath) {
  manager.memory = 0s;
  start_long_task();
  manager.evict(Standing::preempted, false);
  cluster.run_for(5min);
  EXPECT_EQ(task().state, pb::RUNNING);
  EXPECT_EQ(cluster.open_allocations(), 0U);
}

TEST_F(FleetScenario, AStrangerThatGetsAJobsIdIsNeitherTrackedNorCanceled) {
  manager.memory = 0s;
  manager.reuses_ids = true;
  start_long_task();
  manager.evict(Standing::preempted, false);
  cluster.server().ask(about_queue(1, pb::FleetRequest::REMOVE));
  cluster.run_until([&] { return cluster.open_allocations() == 0; }, 5min);
  EXPECT_TRUE(cluster.timeline.probes.contains("job's id given to a stranger"));
}

TEST_F(FleetScenario, AManagerThatIsDownProvesNothing) {
  start_long_task();
  manager.down_until = Instant::max();
  cluster.workers.back()->deaf_until = cluster.workers.back()->mute_until =
      cluster.timeline.now() + 4min;
  cluster.run_for(8min);
  EXPECT_EQ(task().instance, 0U);
  EXPECT_EQ(queue().open.at(1).state(), pb::Allocation::RUNNING);
}

TEST_F(FleetScenario, AJobThatTheManagerHoldsAfterAFailureIsReplaced) {
  start_long_task();
  manager.evict(Standing::stuck, true);
  await_instance(1, 2min);
  EXPECT_EQ(manager.jobs().at(1).standing(), Standing::canceled);
}

TEST_F(FleetScenario, OneSmallNodeDoesNotRuleOutLargeTasks) {
  for (const auto& [node, task] : {std::pair{4U, 4U}, {1U, 1U}, {4U, 4U}}) {
    manager.node = worker_config(node);
    pb::JobSpec job = array_job(1, 1s);
    job.mutable_task()->set_cpus(task);
    cluster.add_client({{job}});
    finish();
  }
  EXPECT_EQ(manager.jobs().size(), 3U);
}

TEST_F(FleetScenario, ALullDoesNotCostAnAllocationItsPlace) {
  manager.longest_wait = 1000h;
  for (int lulls = 0; lulls < 10; ++lulls) {
    cluster.add_client({.first = {array_job(1, 1s)}, .cancel_after = 7s});
    cluster.run_for(9s);
  }
  EXPECT_EQ(manager.jobs().size(), 1U);
  cluster.run_for(15s);
  EXPECT_EQ(manager.living(), 0U);
}

TEST_F(FleetScenario, StoppingCancelsEvenWhatIsStillBeingSubmitted) {
  manager.longest_wait = 1000h;
  cluster.on_next_call = [&] { cluster.server().shut_down(core::Shutdown::stop); };
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_until([&] { return !cluster.server().is_alive(); });
  cluster.run_for(1s);
  EXPECT_EQ(manager.jobs().size(), 1U);
  EXPECT_EQ(manager.living(), 0U);
}

TEST_F(FleetScenario, WorkersThatRunNothingAreAskedForLessAndLess) {
  manager.node.set_min_utilization(0.9);  // As by a wrapper that the queue knows nothing of.
  core::set_hardware(manager.node, core::hardware_of(worker_config(4)));
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_for(30min);
  EXPECT_LT(manager.jobs().size(), 20U);
  EXPECT_GT(manager.jobs().size(), 5U);
}

}  // namespace
}  // namespace towline::sim
