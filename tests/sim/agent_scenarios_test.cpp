// Named moments of danger for the agents of multi-node tasks.
#include <gtest/gtest.h>

#include "core/model/resources.hpp"
#include "sim/cluster.hpp"
#include "sim/programs.hpp"

namespace towline::sim {
namespace {

constexpr JobId kGang{1};

pb::JobSpec two_node_job(std::uint32_t tasks, Duration longest) {
  pb::JobSpec job = array_job(tasks, longest);
  pb::Variant whole = core::make_variant({});
  whole.set_nodes(2);
  core::set_variants(*job.mutable_task(), {whole});
  return job;
}

class AgentScenario : public testing::Test {
 protected:
  AgentScenario() {
    for (WorkerProcess** worker : {&first, &second}) {
      *worker = &cluster.add_worker(worker_config(1));
      cluster.run_for(1s);
    }
  }

  void start_long_task() {
    cluster.add_client({{two_node_job(1, 1000h)}});
    cluster.run_until([&] { return launches() == 1; });
    cluster.run_for(1s);
  }

  [[nodiscard]] int launches() const { return cluster.referee.launches_of({kGang, {}}); }
  std::size_t agents() { return cluster.referee.agents().alive(); }

  Cluster cluster{7};
  WorkerProcess* first = nullptr;
  WorkerProcess* second = nullptr;
};

TEST_F(AgentScenario, AgentsOutliveAServerRestartFromASnapshot) {
  start_long_task();
  cluster.disk.compact();
  cluster.server().kill();
  cluster.start_server();
  cluster.run_for(1min);
  EXPECT_EQ(agents(), 2U);
  EXPECT_EQ(launches(), 1);
}

TEST_F(AgentScenario, ATaskRunsAgainOnlyWhenASilentNodesLeaseIsOver) {
  start_long_task();
  second->excuse();
  second->deaf_until = second->mute_until = Instant{1h};
  first->kill();
  cluster.add_worker(worker_config(1));
  cluster.add_worker(worker_config(1));
  cluster.run_for(1min);
  cluster.disk.compact();
  cluster.server().kill();
  cluster.start_server();
  cluster.run_for(8min);
  EXPECT_EQ(launches(), 1);
  cluster.run_for(3min);
  EXPECT_EQ(launches(), 2);
}

TEST_F(AgentScenario, ATaskThatWaitsOutItsTimeLimitForANodeThatHasLeftRunsAgain) {
  pb::JobSpec job = two_node_job(1, 1000h);
  job.mutable_task()->set_time_limit(Duration{1min}.count());
  add_habits(*job.mutable_task(), {});
  cluster.add_client({{job}});
  cluster.run_until([&] { return launches() == 1; });
  second->interrupt();
  cluster.add_worker(worker_config(1));
  cluster.run_for(90s);
  EXPECT_EQ(launches(), 2);
}

TEST_F(AgentScenario, ANodeThatDiesBeforeTheStartCostsNoInstance) {
  cluster.add_client({{two_node_job(1, 1s)}});
  cluster.run_until([&] { return !cluster.server().state().hosts().empty(); });
  second->kill();
  cluster.add_worker(worker_config(1));
  cluster.settle();
  EXPECT_EQ(cluster.referee.durable().jobs().at(kGang).at({}).instance, 0U);
  EXPECT_EQ(launches(), 1);
}

TEST_F(AgentScenario, NodesThatComeFreeOneByOneAreKeptForTheNextLargeTask) {
  pb::JobSpec large = two_node_job(5, 100s);
  large.mutable_task()->set_priority(1);
  cluster.add_client({{large}});
  cluster.run_until([&] { return launches() == 1; });
  cluster.add_client({{array_job(1, 1s)}});
  cluster.run_until([&] { return cluster.referee.launches_of({JobId{2}, {}}) == 1; });
  EXPECT_EQ(cluster.referee.launches_of({kGang, TaskId{4}}), 1);
}

}  // namespace
}  // namespace towline::sim
