// Named lives of Slurm's cloud nodes.
#include <gtest/gtest.h>

#include <algorithm>

#include "sim/site.hpp"

namespace towline::sim {
namespace {

class SiteScenario : public testing::Test {
 protected:
  using Power = Controller::Power;

  void open(std::size_t nodes, std::size_t statics = 0) {
    site.add_group("c", nodes, statics);
    site.start_manager();
  }

  Controller::Job& run_job(std::size_t nodes, Duration length = 100h) {
    Controller::Job& job = slurm.submit(nodes, length);
    site.run_until([&] { return job.ends_at.has_value(); }, 5min);
    return job;
  }

  Controller::Node& node(int number) { return slurm.nodes.at(fmt::format("c{:04}", number)); }
  [[nodiscard]] const core::QueueRecord& group() const {
    return site.referee.durable().queues().all().at(QueueId{1});
  }
  [[nodiscard]] Instant in(Duration span) const { return site.timeline.now() + span; }

  Site site{7};
  Controller& slurm = site.slurm;
  Cloud& cloud = site.cloud;
};

TEST_F(SiteScenario, ANodeIsBoundOnlyOnceItsAddressIsKnown) {
  cloud.addressless_for = {12s, 12s};
  open(1);
  const auto& job = slurm.submit(1, 1s);
  site.run_for(12s);
  EXPECT_EQ(cloud.living(), 1U);
  EXPECT_EQ(node(1).instance + node(1).address, "");
  site.settle();
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_EQ(job.requeues, 0U);
}

TEST_F(SiteScenario, TimeInWhichEc2WithheldItsAddressIsNotHeldAgainstANode) {
  cloud.boot_time = {kTuning.boot_timeout + 30s, kTuning.boot_timeout + 30s};
  open(1);
  const auto& job = slurm.submit(1, 1s);
  site.run_until([&] { return cloud.living() == 1; });
  cloud.throttles_until = in(1min);
  site.settle();
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_EQ(job.requeues, 0U);
}

TEST_F(SiteScenario, AStaleIdAndAReusedAddressMisleadNobody) {
  open(2);
  run_job(1);
  const std::string address = node(1).address;
  node(2).address = address;
  node(2).instance = node(1).instance;
  site.run_for(30s);
  EXPECT_EQ(node(2).instance + node(2).address, "");
  EXPECT_EQ(cloud.terminated(), 0U);

  // The address goes to a stranger, while Slurm still has it for the node.
  site.kill_manager();
  cloud.end(cloud.instances[0], "Server.InternalError", false);
  site.run_for(1s);
  ASSERT_EQ(cloud.add_stray("somebody-else", true).facts.address, address);
  site.start_manager();
  site.run_until([&] { return slurm.jobs[0].requeues == 1 && slurm.jobs[0].ends_at; }, 1min);
  EXPECT_EQ(node(1).instance, cloud.instances.at(2).facts.id);
}

TEST_F(SiteScenario, EachReleaseGetsOneIdOnEachNode) {
  for (const char* version : {"22.05.8", "23.11.0", "25.11.5", "25.11.6"}) {
    Site other{7};
    other.slurm.version = version;
    other.add_group("c", 2);
    other.slurm.nodes.at("c0001").instance = "i-000000,i-000001";
    other.start_manager();
    const auto& job = other.slurm.submit(2, 1h);
    other.run_until([&] { return job.ends_at.has_value(); }, 30s);
    EXPECT_EQ(other.slurm.nodes.at("c0001").instance, "i-000000") << version;
    EXPECT_EQ(other.slurm.nodes.at("c0002").instance, "i-000001") << version;
  }
}

TEST_F(SiteScenario, ThreeInstancesOfFourFailTheJobAndAreNotKept) {
  open(4);
  run_job(1, 1s);
  site.settle();
  // EC2 keeps to a launch's minimum, so the three are those that one failure leaves of four.
  cloud.room["c"] = 4;
  cloud.on_launch = [&](Cloud::Instance& instance) {
    if (cloud.instances.size() == 5) cloud.end(instance, "Server.InternalError", false);
  };
  const auto& job = slurm.submit(4, 1s);
  site.run_until([&] { return job.requeues == 1; }, 1min);
  site.run_for(1min);
  for (const auto& [name, each] : slurm.nodes) {
    EXPECT_TRUE(each.is_down) << name;
  }
  EXPECT_EQ(cloud.living(), 0U);
  cloud.room.clear();
  site.settle();
}

TEST_F(SiteScenario, AllOrNothingLaunchesNoneOfFourWhereThreeFit) {
  cloud.room["c"] = 3;
  open(4);
  slurm.submit(4, 1s);
  site.run_for(10s);
  for (const auto& [name, each] : slurm.nodes) {
    EXPECT_TRUE(each.reason.starts_with("(Code:InsufficientInstanceCapacity)")) << name;
  }
  EXPECT_EQ(cloud.instances.size(), 0U);
  EXPECT_EQ(group().queue.boot_failures(), 0U);
}

TEST_F(SiteScenario, WhatOneGroupGotForAFailedJobServesTheNext) {
  site.add_group("b", 1);
  cloud.room["b"] = 0;
  open(5);
  const auto& large = slurm.submit(4, 1s);
  site.run_until([&] { return large.requeues == 1; }, 10s);
  EXPECT_EQ(cloud.living(), 3U);
  EXPECT_EQ(node(1).instance, "");
  slurm.jobs[0].is_done = true;
  slurm.submit(2, 1s);
  site.run_until([&] { return slurm.jobs[1].is_done; }, 2min);
  EXPECT_EQ(cloud.instances.size(), 3U);
  site.settle();
}

TEST_F(SiteScenario, ABindingThatFailsIsReadBackAndTriedAgain) {
  open(8);
  slurm.botches_updates_until = in(4s);
  const auto& job = run_job(8);
  EXPECT_TRUE(site.timeline.probes.contains("update botched"));
  EXPECT_EQ(job.requeues, 0U);
  EXPECT_EQ(cloud.instances.size(), 8U);
}

TEST_F(SiteScenario, AnInstanceThatCannotBeBoundIsTerminated) {
  open(8);
  slurm.botches_updates_until = in(30s);
  slurm.submit(8, 1s);
  site.run_for(30s);
  EXPECT_TRUE(std::ranges::any_of(group().past, [](const auto& entry) {
    return entry.second.remark() == "Slurm would not take its address and id";
  }));
  site.settle();
}

TEST_F(SiteScenario, AScheduledEventLetsTheJobEndAndThenReplacesTheNode) {
  open(1, 1);
  const auto& job = run_job(1, 2min);
  cloud.instances[0].health.events.push_back({"instance-retirement", "It is degraded"});
  site.run_for(1min);
  EXPECT_TRUE(node(1).is_drained);
  site.run_until([&] { return job.is_done; });
  site.settle();
  EXPECT_EQ(job.requeues, 0U);
  EXPECT_EQ(node(1).instance, cloud.instances.at(1).facts.id);
}

TEST_F(SiteScenario, AMissedPowerDownEndsTheOldInstanceAndNotTheNew) {
  open(1);
  run_job(1, 30s);
  site.run_until([&] { return group().open.at(1).has_booted(); });
  site.kill_manager();
  site.run_until([&] { return node(1).power == Power::off; });
  const auto& job = slurm.submit(1, 1h);
  site.run_until([&] { return node(1).power == Power::going_up; });
  site.start_manager();
  site.run_for(2min);
  EXPECT_EQ(job.requeues, 0U);
  EXPECT_TRUE(cloud.instances.at(0).was_terminated);
  EXPECT_EQ(node(1).slurmd, cloud.instances.at(1).facts.id);
  EXPECT_EQ(cloud.living(), 1U);
}

TEST_F(SiteScenario, ASuspendThatComesLateSparesTheNodesNewInstance) {
  open(1);
  run_job(1, 1s);
  site.settle();
  const core::NodeRequest late{core::NodeRequest::Verb::suspend, site.now().wall, {"c0001"}};
  run_job(1);
  site.run_until([&] { return group().open.at(2).has_booted(); });
  site.send(late);
  site.run_for(1min);
  EXPECT_FALSE(cloud.instances.at(1).is_ending());
}

TEST(SlurmNodes, OnlyOneWholeIdCounts) {
  const auto id_in = [](const std::string& line, core::Binding binding) {
    return core::parse_nodes("NodeName=c1\n State=IDLE\n " + line, binding).at("c1").instance;
  };
  EXPECT_EQ(id_in("InstanceId=i-1 InstanceType=x", core::Binding::singly), "i-1");
  EXPECT_EQ(id_in("InstanceId=i-1,i-2", core::Binding::singly), "");
  EXPECT_EQ(id_in("InstanceId=(null)", core::Binding::in_batches), "");
  EXPECT_EQ(id_in("Reason=see InstanceId=i-1", core::Binding::singly), "");
  EXPECT_EQ(id_in("Extra=i-1", core::Binding::through_extra), "i-1");
  EXPECT_EQ(id_in("Extra=i-1", core::Binding::singly), "");
}

TEST_F(SiteScenario, WithoutAManagerOnlyNodesThatAreDownOrCutOffEndThemselves) {
  open(2);
  run_job(1);
  run_job(1);
  site.kill_manager();
  slurm.update({"nodename=c0002", "state=down", "reason=by hand"});
  site.run_for(30min);
  EXPECT_TRUE(cloud.instances.at(0).is_alive());
  EXPECT_FALSE(cloud.instances.at(1).is_alive());
  slurm.down_until = in(1h);
  site.run_for(2min);
  EXPECT_EQ(cloud.living(), 0U);
}

TEST_F(SiteScenario, ALongOutageOfSlurmEndsNoNodeEvenOneThatCameUpUnseen) {
  open(1);
  run_job(1);
  ASSERT_FALSE(group().open.at(1).has_booted());
  slurm.down_until = in(2 * kTuning.boot_timeout);
  site.run_for(3 * kTuning.boot_timeout);
  EXPECT_FALSE(cloud.instances.at(0).is_ending());
}

class ThousandNodes : public SiteScenario {
 protected:
  // A third are unlisted or lack an address, for at least `least` and at most a minute.
  void bring_up(Duration least) {
    site.settings.tuning = {};
    site.settings.heartbeat_timeout = 5min;
    site.add_group("c", 1000);
    site.settings.groups.at("c").recipe.set_info_timeout(Duration{90s}.count());
    cloud.page_size = 300;
    cloud.on_launch = [this, least](Cloud::Instance& instance) {
      const Instant until = in(site.timeline.random.between(least, 60s));
      if (cloud.instances.size() % 6 == 0) instance.listed_at = until;
      if (cloud.instances.size() % 6 == 3) instance.addressed_at = until;
    };
    site.start_manager();
    for (int each = 0; each < 1000; ++each) slurm.submit(1, 100h);
    const auto is_on = [](const auto& entry) { return entry.second.power == Power::on; };
    site.run_until([&] { return std::ranges::all_of(slurm.nodes, is_on); }, 2min);
    RecordProperty("runs", static_cast<int>(slurm.runs));
    RecordProperty("updates", static_cast<int>(slurm.runs_that_update));
  }

  void TearDown() override {
    site.run_for(1min);
    EXPECT_EQ(cloud.instances.size(), 1000U);
    EXPECT_EQ(cloud.calls_of(core::CloudCall::Kind::terminate), 0U);
    EXPECT_EQ(group().queue.boot_failures(), 0U);
  }
};

TEST_F(ThousandNodes, OfWhichAThirdLagForAMinuteTakeTenRunsOfScontrolWithTheReads) {
  bring_up(60s);
  EXPECT_LE(slurm.runs, 10U);
}

TEST_F(ThousandNodes, ThatTrickleInOverAMinuteTakeTenUpdates) {
  bring_up(0s);
  EXPECT_LE(slurm.runs_that_update, 10U);
}

}  // namespace
}  // namespace towline::sim
