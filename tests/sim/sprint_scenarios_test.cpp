// What can befall a worker whose sprints have been going for long.
#include <gtest/gtest.h>

#include "sim/cluster.hpp"

namespace towline::sim {
namespace {

constexpr JobId kArray{1};
constexpr std::uint32_t kTasks = 4000;
constexpr Duration kLongestSync = 20ms;  // With the way to the server.

class LongSprints : public testing::Test {
 protected:
  LongSprints() {
    cluster.add_client({{array_job(kTasks, 19ms)}});
    cluster.run_until([&] { return finished() > kTasks / 4; });
    EXPECT_TRUE(cluster.timeline.probes.contains("sprint fed"));
  }

  [[nodiscard]] std::uint64_t finished(JobId job = kArray) const {
    const auto& jobs = cluster.referee.durable().jobs();
    return jobs.contains(job) ? jobs.at(job).count(pb::FINISHED) : 0;
  }

  [[nodiscard]] std::uint64_t launches() const {
    std::uint64_t sum = 0;
    for (std::uint32_t id = 0; id < kTasks; ++id) {
      sum += cluster.referee.launches_of({kArray, TaskId{id}});
    }
    return sum;
  }

  void expect_each_to_run_once() {
    cluster.settle();
    EXPECT_EQ(finished(), kTasks);
    EXPECT_EQ(launches(), kTasks);
  }

  Cluster cluster{7};
  WorkerProcess& worker = cluster.add_worker(worker_config(2));
};

TEST_F(LongSprints, HaveTheirResultsRecordedWhileTheyGoOn) {
  for (int times = 0; times < 20; ++times) {
    const std::uint64_t ended = launches() - 2;
    cluster.run_for(kLongestSync + core::kLongestUnseen);
    EXPECT_GE(finished(), ended);
  }
  EXPECT_TRUE(cluster.timeline.probes.contains("laps seen in a sprint"));
}

TEST_F(LongSprints, OutliveTheServer) {
  cluster.server().kill();
  cluster.run_for(20ms);
  cluster.start_server();
  expect_each_to_run_once();
}

TEST_F(LongSprints, RunOutUnderAFrozenWorker) {
  const std::uint64_t before = launches();
  worker.freeze(1s);
  cluster.run_for(900ms);
  EXPECT_GT(launches(), before);
  expect_each_to_run_once();
}

TEST_F(LongSprints, LoseNoTaskWithTheirWorker) {
  worker.kill();
  cluster.add_worker(worker_config(2));
  cluster.settle();
  EXPECT_EQ(finished(), kTasks);
}

TEST_F(LongSprints, MakeWayForAnUrgentTaskThatNeedsAllTheirCpus) {
  pb::JobSpec urgent = array_job(1, 1ms);
  urgent.mutable_task()->set_cpus(2);
  urgent.mutable_task()->set_priority(1);
  cluster.add_client({{urgent}});
  cluster.run_for(500ms);
  EXPECT_EQ(finished(JobId{2}), 1U);
  EXPECT_LT(finished(), kTasks);
  expect_each_to_run_once();
}

}  // namespace
}  // namespace towline::sim
