// Named moments of danger for files on their way.
#include <gtest/gtest.h>

#include "sim/bad_days.hpp"
#include "sim/cluster.hpp"
#include "sim/task_files.hpp"

namespace towline::sim {
namespace {

class FileScenario : public testing::Test {
 protected:
  FileScenario() {
    write_inputs(home, 0);
    pb::JobSpec job = array_job(1, 1s);
    add_files(*job.mutable_task());
    job.mutable_task()->set_crash_limit(2);
    cluster.add_client({{job}});
  }

  WorkerProcess& add_distant_worker() {
    pb::WorkerConfig config = worker_config(1);
    config.set_no_shared_disk(true);
    return cluster.add_worker(config);
  }

  void run_until_a_part_has_data() {
    cluster.run_until([&] {
      const auto parts = home.under("/parts");
      return !parts.empty() && !parts.begin()->second.contents.empty();
    });
  }

  void expect_finished_as(std::uint32_t instance) {
    cluster.settle();
    cluster.run_for(1min);
    const core::TaskRecord task = cluster.referee.durable().jobs().at(JobId{1}).at({});
    EXPECT_EQ(std::pair(task.state, task.instance), std::pair(pb::FINISHED, instance));
    EXPECT_EQ(version_of(home.files().at("/out/1-0").contents), instance);
    EXPECT_TRUE(home.under("/parts").empty());
  }

  Cluster cluster{7};
  Tree& home = cluster.referee.home();
};

TEST_F(FileScenario, AnOutputGoesOnFromWhereACrashLeftIt) {
  add_distant_worker();
  run_until_a_part_has_data();
  cluster.server().kill();
  expect_finished_as(0);
  EXPECT_TRUE(cluster.timeline.probes.contains("output resumed"));
}

TEST_F(FileScenario, AWorkerThatIsSignalledDeliversFirst) {
  WorkerProcess& worker = add_distant_worker();
  run_until_a_part_has_data();
  worker.interrupt();
  expect_finished_as(0);
  EXPECT_FALSE(worker.is_alive());
}

TEST_F(FileScenario, ALostAttemptsSlowRenameDoesNotUndoTheNext) {
  WorkerProcess& worker = add_distant_worker();
  home.on_next_rename = [&] {
    worker.kill();
    cluster.add_worker(worker_config(1));
    return 30s;
  };
  expect_finished_as(1);
}

TEST_F(FileScenario, NorDoesThatOfAnAttemptWhoseFailedTaskIsRetried) {
  WorkerProcess& first = add_distant_worker();
  run_until_a_part_has_data();
  first.kill();
  WorkerProcess& second = add_distant_worker();
  home.on_next_rename = [&] {
    second.kill();
    return 30s;
  };
  cluster.run_until([&] { return cluster.referee.durable().unfinished_jobs().empty(); });
  cluster.add_worker(worker_config(1));
  cluster.server().ask(steering(pb::Request::Steer::RETRY, 1));
  expect_finished_as(2);
}

TEST_F(FileScenario, PartsOfAWorkerThatDiedWithTheServerAreDropped) {
  WorkerProcess& worker = add_distant_worker();
  run_until_a_part_has_data();
  cluster.server().kill();
  worker.kill(true);
  cluster.add_worker(worker_config(1));
  expect_finished_as(1);
}

TEST_F(FileScenario, AnOlderWorkerGetsNoTaskWithFiles) {
  pb::WorkerConfig older = worker_config(1);
  older.clear_knows_files();
  cluster.add_worker(older);
  cluster.run_for(1min);
  EXPECT_EQ(cluster.referee.launches_of({JobId{1}, {}}), 0);
  add_distant_worker();
  expect_finished_as(0);
}

}  // namespace
}  // namespace towline::sim
