// Named moments of danger. Seeds drift as the code changes, and these do not.
#include <gtest/gtest.h>

#include "sim/cluster.hpp"
#include "sim/states.hpp"

namespace towline::sim {
namespace {

constexpr JobId kJob{1};

class Scenario : public testing::Test {
 protected:
  Scenario() { cluster.disk.keeps_unsynced_writes = false; }

  void crash_while_writing(const std::function<bool()>& is_applied) {
    cluster.run_until([&] { return is_applied() && !cluster.disk.unsynced().empty(); });
    cluster.server().kill();
    cluster.start_server();
  }

  std::uint64_t count(pb::TaskState state) {
    const auto& jobs = cluster.server().state().jobs();
    return jobs.contains(kJob) ? jobs.at(kJob).count(state) : 0;
  }

  void expect_one_clean_run() {
    cluster.settle();
    EXPECT_EQ(cluster.referee.durable().jobs().size(), 1U);
    EXPECT_EQ(count(pb::FINISHED), 1U);
    EXPECT_EQ(cluster.referee.durable().jobs().at(kJob).at({}).instance, 0U);
    EXPECT_EQ(cluster.referee.launches_of({kJob, {}}), 1);
  }

  Cluster cluster{7};
};

TEST_F(Scenario, AResultSurvivesACrashBeforeItsSync) {
  cluster.add_worker(worker_config(1));
  cluster.add_client({{array_job(1, 1s)}});
  crash_while_writing([&] { return count(pb::FINISHED) == 1; });
  EXPECT_EQ(count(pb::FINISHED), 0U);
  expect_one_clean_run();
}

TEST_F(Scenario, AnAssignmentThatNeverArrivedCostsNoInstance) {
  cluster.add_worker(worker_config(1));
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_until([&] {
    return !cluster.referee.durable().jobs().empty() && cluster.referee.durable().ready().empty();
  });
  cluster.server().kill();
  EXPECT_EQ(cluster.referee.launches_of({kJob, {}}), 0);
  expect_one_clean_run();
}

TEST_F(Scenario, ASubmitWhoseReplyWasLostMakesOneJob) {
  const ClientProcess& client = cluster.add_client({{array_job(1, 1s)}});
  cluster.run_until([&] { return !cluster.referee.durable().jobs().empty(); });
  cluster.server().kill();
  EXPECT_EQ(client.job(), JobId{});
  cluster.add_worker(worker_config(1));
  expect_one_clean_run();
}

TEST_F(Scenario, ARegistrationWhoseReplyWasLostMakesOneWorker) {
  const WorkerProcess& worker = cluster.add_worker(worker_config(1));
  cluster.run_until([&] { return !cluster.referee.durable().workers().empty(); });
  cluster.server().kill();
  cluster.start_server();
  cluster.run_until([&] { return worker.id() != WorkerId{}; });
  EXPECT_EQ(cluster.referee.durable().stints().size(), 1U);
}

TEST_F(Scenario, AWelcomeThatOutlivedItsLeaseIsAskedForAgain) {
  pb::WorkerConfig config = worker_config(1);
  config.set_on_server_lost(pb::WorkerConfig::STOP);
  config.set_heartbeat(Duration{200ms}.count());
  cluster.disk.full_until = Instant{2s};
  const WorkerProcess& worker = cluster.add_worker(config);
  cluster.run_for(10s);
  EXPECT_TRUE(worker.is_alive());
  EXPECT_EQ(worker.id(), WorkerId{1});
}

TEST_F(Scenario, AKilledWorkersTaskMovesWithinASecond) {
  WorkerProcess& doomed = cluster.add_worker(worker_config(1));
  cluster.add_client({{array_job(1, 1000h)}});
  cluster.run_until([&] { return count(pb::RUNNING) == 1; });
  cluster.add_worker(worker_config(1));
  doomed.kill();
  cluster.run_for(1s);
  EXPECT_EQ(cluster.referee.launches_of({kJob, {}}), 2);
}

TEST_F(Scenario, ALostMachinesTaskMovesOnlyAfterTheWholeLease) {
  WorkerProcess& doomed = cluster.add_worker(worker_config(1));
  cluster.add_client({{array_job(1, 1000h)}});
  cluster.run_until([&] { return count(pb::RUNNING) == 1; });
  cluster.add_worker(worker_config(1));
  doomed.kill(true);
  cluster.run_for(10min);
  EXPECT_EQ(cluster.referee.launches_of({kJob, {}}), 1);
  cluster.run_for(10s);
  EXPECT_EQ(cluster.referee.launches_of({kJob, {}}), 2);
}

TEST_F(Scenario, AWorkerThatThawsStillDoubtsATaskThatWasSignalled) {
  WorkerProcess& worker = cluster.add_worker(worker_config(1));
  cluster.add_client({{array_job(1, 1000h)}});
  cluster.run_until([&] { return count(pb::RUNNING) == 1; });
  worker.signal_node(3100ms);
  cluster.run_for(10ms);
  worker.freeze(3s);
  cluster.run_for(10s);
  EXPECT_EQ(count(pb::WAITING), 1U);
}

TEST_F(Scenario, AJobWhoseFollowerIsLostIsGivenUp) {
  pb::JobSpec job = array_job(4, 1s);
  job.mutable_task()->mutable_out()->set_kind(pb::Sink::RELAY);
  ClientProcess& client = cluster.add_client({{job}});
  cluster.run_for(1s);
  client.kill(true);
  cluster.referee.on_cancel_requested(kJob);
  cluster.add_worker(worker_config(2));
  cluster.run_for(9min);
  EXPECT_EQ(count(pb::RUNNING), 2U);
  cluster.run_for(3min);
  EXPECT_EQ(count(pb::CANCELED), 4U);
  EXPECT_TRUE(cluster.server().state().workers().at(WorkerId{1}).held.empty());
}

TEST_F(Scenario, AJobForgottenWhileItsTasksDieLeavesNoCpuBusy) {
  cluster.add_worker(worker_config(2));
  cluster.add_client({.first = {array_job(2, 1h)}});
  cluster.run_until([&] { return count(pb::RUNNING) == 2 && cluster.disk.unsynced().empty(); });
  core::State state = replay(cluster.disk.synced());
  pb::Fact fact;
  fact.mutable_canceled()->set_job(raw(kJob));
  state.apply(fact);
  EXPECT_EQ(state.chronicle().busy.cpus(), 2);
  fact.mutable_forgotten()->set_job(raw(kJob));
  state.apply(fact);
  EXPECT_EQ(state.chronicle().busy.cpus(), 0);
}

}  // namespace
}  // namespace towline::sim
