// Named lives of EC2 queues.
#include <gtest/gtest.h>

#include "core/model/resources.hpp"
#include "sim/cluster.hpp"

namespace towline::sim {
namespace {

class CloudScenario : public testing::Test {
 protected:
  using Call = core::CloudCall::Kind;

  CloudScenario() { cluster.cloud_workers.node = worker_config(1); }

  void open_queue(std::uint32_t cap, const pb::Recipe& recipe = make_recipe({"small"})) {
    pb::Request request = add_cloud_queue(recipe, cap, cap, 10h, 2s);
    *request.mutable_fleet()->mutable_spec()->mutable_declared() =
        cluster.cloud_workers.node.hardware();
    cluster.server().ask(request);
  }

  // They run until somebody ends them, and one crash fails them.
  void submit_long_tasks(std::uint32_t count) {
    pb::JobSpec job = array_job(count, 100000h);
    job.mutable_task()->set_crash_limit(1);
    cluster.add_client({{job}});
    cluster.run_for(1s);
  }

  static pb::JobSpec two_node_job() {
    pb::JobSpec job = array_job(1, 1s);
    pb::Variant whole = core::make_variant({});
    whole.set_nodes(2);
    core::set_variants(*job.mutable_task(), {whole});
    return job;
  }

  void await_running(std::uint64_t tasks, Duration limit = 1min) {
    cluster.run_until([&] { return job().count(pb::RUNNING) == tasks; }, limit);
  }

  void restart_server() {
    cluster.server().kill();
    cluster.start_server();
  }

  const core::QueueRecord& queue() {
    return cluster.server().state().queues().all().at(QueueId{1});
  }
  [[nodiscard]] const core::Job& job() const {
    return cluster.referee.durable().jobs().at(JobId{1});
  }
  [[nodiscard]] Instant in(Duration span) const { return cluster.timeline.now() + span; }

  Cluster cluster{7};
  Cloud& cloud = cluster.cloud;
};

TEST_F(CloudScenario, AnInstanceWithoutAnAddressIsKept) {
  cloud.addressless_for = {1h, 1h};
  cloud.boot_time = {3 * kInfoTimeout, 3 * kInfoTimeout};
  open_queue(1);
  submit_long_tasks(1);
  await_running(1, 2min);
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_EQ(queue().open.at(1).instance().address(), "");
}

TEST_F(CloudScenario, AnUnlistedInstanceCountsAsBooting) {
  cloud.unlisted_for = {kInfoTimeout - 4s, kInfoTimeout - 4s};
  cloud.boot_time = {2 * kInfoTimeout, 2 * kInfoTimeout};
  open_queue(5);
  submit_long_tasks(1);
  await_running(1);
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_LT(cloud.calls_of(Call::list), 30U);
}

TEST_F(CloudScenario, TheWaitForAnUnlistedInstanceIsBounded) {
  cloud.unlisted_for = {2 * kInfoTimeout, 2 * kInfoTimeout};
  cloud.boot_time = {1h, 1h};
  open_queue(1);
  submit_long_tasks(1);
  cluster.run_for(kInfoTimeout + 10s);
  EXPECT_TRUE(queue().open.at(1).is_unwanted());
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_EQ(queue().queue.boot_failures(), 0U);
}

TEST_F(CloudScenario, ALostLaunchReplyIsAskedForAgain) {
  cloud.unlisted_for = {kInfoTimeout / 2, kInfoTimeout / 2};
  cloud.loses_replies_until = in(1h);
  cloud.on_launch = [&](Cloud::Instance&) { cloud.loses_replies_until = {}; };
  open_queue(5);
  submit_long_tasks(2);
  await_running(2, 2min);
  EXPECT_EQ(cloud.instances.size(), 2U);
  EXPECT_TRUE(cluster.timeline.probes.contains("order repeated"));
}

TEST_F(CloudScenario, ACrashDuringALaunchLeavesNoSecondInstance) {
  cloud.unlisted_for = {kInfoTimeout / 2, kInfoTimeout / 2};
  cluster.on_next_call = [&] { cluster.timeline.after(0s, [&] { restart_server(); }); };
  open_queue(5);
  submit_long_tasks(2);
  await_running(2);
  EXPECT_EQ(cloud.instances.size(), 2U);
  EXPECT_TRUE(cluster.timeline.probes.contains("order repeated"));
}

TEST_F(CloudScenario, AListingWhosePageFailsProvesNothing) {
  cloud.page_size = 1;
  cloud.fails_later_pages_until = in(1h);
  cloud.boot_time = {4 * kInfoTimeout, 4 * kInfoTimeout};
  open_queue(3);
  submit_long_tasks(3);
  await_running(3, 2min);
  EXPECT_EQ(cloud.instances.size(), 3U);
  EXPECT_TRUE(cluster.timeline.probes.contains("later page failed"));
}

TEST_F(CloudScenario, AnInstanceThatWorksIsKeptHoweverLongItIsUnlisted) {
  open_queue(2);
  submit_long_tasks(1);
  await_running(1);
  cloud.lists_nothing_until = in(1h);
  cluster.run_for(20min);
  EXPECT_EQ(cloud.instances.size(), 1U);
  EXPECT_EQ(job().at({}).instance, 0U);
}

TEST_F(CloudScenario, ACapacityErrorHoldsItsMarketAndTriesAnother) {
  cloud.room["small"] = 0;
  open_queue(2, make_recipe({"small", "large"}));
  submit_long_tasks(1);
  await_running(1, 10s);
  submit_long_tasks(1);
  cluster.run_for(10s);
  ASSERT_EQ(cloud.instances.size(), 2U);
  EXPECT_EQ(cloud.instances[1].facts.market.instance_type(), "large");
  EXPECT_EQ(cloud.calls_of(Call::launch), 3U);
  EXPECT_FALSE(cluster.timeline.probes.contains("order repeated"));
  EXPECT_EQ(queue().queue.boot_failures(), 0U);
}

TEST_F(CloudScenario, AQuotaIsUsedUpAndThenTheNextTypeIsTried) {
  cloud.quotas["small"] = 3;
  open_queue(8, make_recipe({"small", "large"}));
  submit_long_tasks(8);
  await_running(8, 30s);
  EXPECT_EQ(cloud.instances.at(2).facts.market.instance_type(), "small");
  EXPECT_EQ(cloud.instances.at(3).facts.market.instance_type(), "large");
}

TEST_F(CloudScenario, ATaskThatOutlastsItsInstancesBuysOnlyAsManyAsItsCrashLimit) {
  cluster.server().ask(add_cloud_queue(make_recipe({"small"}), 1, 1, 1min, 2s));
  pb::JobSpec spec = array_job(1, 100000h);
  spec.mutable_task()->set_crash_limit(3);
  cluster.add_client({{spec}});
  cluster.run_for(10min);
  EXPECT_EQ(cloud.instances.size(), 3U);
  EXPECT_TRUE(job().describe({}).failure().message().contains("--time-limit"));
}

TEST_F(CloudScenario, TheFirstNodeOfATaskWaitsForTheSecond) {
  cloud.on_launch = [&](Cloud::Instance&) {
    cloud.boot_time.least = cloud.boot_time.most = 20s * std::ssize(cloud.instances);
  };
  open_queue(2);
  cluster.add_client({{two_node_job()}});
  cluster.settle();
  EXPECT_EQ(cloud.instances.size(), 2U);
}

TEST_F(CloudScenario, ABrokenImageCostsTenInstancesAndSparesThoseThatWork) {
  open_queue(5);
  submit_long_tasks(1);
  await_running(1);
  cloud.broken_until = in(1h);
  submit_long_tasks(50);
  cluster.run_until([&] { return queue().queue.boot_failures() == 10 && cloud.living() == 1; });
  restart_server();
  cluster.run_for(kTuning.probe_interval() - 1s);
  EXPECT_EQ(cloud.instances.size(), 11U);
  EXPECT_EQ(queue().queue.boot_failures(), 10U);
  EXPECT_EQ(job().at({}).instance, 0U);

  cloud.broken_until = {};
  cluster.run_until([&] { return cloud.living() == 5 && queue().queue.boot_failures() == 0; });
}

TEST_F(CloudScenario, AYoungIdThatIsDeniedHoldsUpNoOtherAndIsSeenToItsEnd) {
  cloud.bad_id_code = "UnauthorizedOperation";
  cloud.names_bad_ids = cluster.cloud_workers.shuts_down = false;
  cloud.on_launch = [&](Cloud::Instance& instance) {
    if (cloud.instances.size() == 3) instance.listed_at = in(50s);
  };
  open_queue(8);
  submit_long_tasks(8);
  await_running(8);
  cluster.server().ask(about_queue(1, pb::FleetRequest::REMOVE));
  cluster.run_for(10s);
  EXPECT_EQ(cloud.living(), 1U);
  EXPECT_EQ(cluster.open_allocations(), 1U);
  cluster.run_until([&] { return cloud.living() == 0 && cluster.open_allocations() == 0; }, 2min);
}

TEST_F(CloudScenario, AnOrphanGoesAfterItsGraceAndAStrangerStays) {
  cloud.ignores_filters = true;
  open_queue(2);
  submit_long_tasks(1);
  await_running(1);
  const auto& orphan = cloud.add_stray(queue().spec().recipe().owner(), false);
  const auto& stranger = cloud.add_stray("somebody-else", true);
  cluster.run_for(kTuning.orphan_grace());
  EXPECT_FALSE(orphan.is_ending());
  cluster.run_for(1min);
  EXPECT_FALSE(orphan.is_alive());
  EXPECT_FALSE(stranger.is_ending());
}

TEST_F(CloudScenario, AScheduledEventDrainsAndACompletedOneDoesNot) {
  open_queue(2);
  cluster.add_client({.first = {array_job(1, 100000h)}, .cancel_after = 3min});
  cluster.run_for(1s);
  await_running(1);
  Cloud::Instance& first = cloud.instances.front();
  first.health.events.push_back({"system-reboot", "[Completed] A reboot"});
  cluster.run_for(1min);
  EXPECT_EQ(queue().open.at(1).instance().event(), "");

  first.health.events.push_back({"instance-retirement", "It is degraded"});
  cluster.run_for(1min);
  EXPECT_EQ(queue().open.at(1).instance().event(), "EC2 has scheduled instance-retirement");
  EXPECT_EQ(job().count(pb::RUNNING), 1U);
  submit_long_tasks(2);
  cluster.run_for(2min);
  EXPECT_FALSE(first.is_alive());
  EXPECT_EQ(cloud.living(), 2U);
}

TEST_F(CloudScenario, ASpotLossCostsATaskNothingWithOrWithoutNotice) {
  open_queue(2);
  submit_long_tasks(1);
  await_running(1);
  cluster.cloud_workers.give_spot_notice(cloud.instances.back(), 24s);
  cluster.run_for(1min);
  EXPECT_EQ(job().at({}).instance, 1U);
  cloud.end(*cloud.any_running(), "Server.SpotInstanceTermination", false);
  cluster.run_for(1min);
  EXPECT_EQ(job().at({}).instance, 2U);
  EXPECT_EQ(job().at({}).state, pb::RUNNING);
  EXPECT_EQ(job().at({}).crashes, 0U);
}

TEST_F(CloudScenario, AfterASpotNoticeNoTaskStartsThere) {
  cluster.cloud_workers.node = worker_config(2);
  open_queue(1);
  submit_long_tasks(1);
  await_running(1);
  cluster.cloud_workers.give_spot_notice(cloud.instances.back(), 24s);
  cluster.run_for(1s);
  submit_long_tasks(1);
  cluster.run_for(15s);
  EXPECT_EQ(cluster.referee.launches_of({JobId{2}, TaskId{}}), 0);
}

TEST_F(CloudScenario, NothingIsBoughtForAMultiNodeTaskWithoutASharedDisk) {
  pb::Recipe recipe = make_recipe({"small"});
  recipe.clear_has_shared_disk();
  open_queue(2, recipe);
  cluster.add_client({{two_node_job()}});
  cluster.run_for(1min);
  EXPECT_EQ(job().count(pb::WAITING), 1U);
  EXPECT_EQ(cloud.instances.size(), 0U);
}

TEST_F(CloudScenario, StoppingTerminatesEvenWhatIsStillBeingLaunched) {
  cluster.cloud_workers.shuts_down = false;
  cluster.on_next_call = [&] {
    cluster.cloud_workers.excuse_all();
    cluster.server().shut_down(core::Shutdown::stop);
  };
  open_queue(3);
  submit_long_tasks(3);
  cluster.run_until([&] { return !cluster.server().is_alive(); });
  EXPECT_EQ(cloud.terminated(), 3U);
}

TEST_F(CloudScenario, AThousandInstancesOfWhichAThirdLagAreAllKept) {
  pb::Recipe recipe = make_recipe({"small"});
  recipe.set_info_timeout(Duration{90s}.count());
  open_queue(1000, recipe);
  submit_long_tasks(1);
  await_running(1);
  // So that no worker vouches for them while they lag.
  cloud.boot_time = {70s, 80s};
  cloud.page_size = 300;
  cloud.on_launch = [&](Cloud::Instance& instance) {
    if (cloud.instances.size() % 6 == 0) instance.listed_at = in(60s);
    if (cloud.instances.size() % 6 == 3) instance.addressed_at = in(60s);
  };
  submit_long_tasks(999);
  cluster.run_for(2min);
  EXPECT_EQ(cloud.instances.size(), 1000U);
  EXPECT_EQ(cloud.calls_of(Call::terminate), 0U);
  EXPECT_EQ(cluster.referee.durable().jobs().at(JobId{2}).count(pb::RUNNING), 999U);
  EXPECT_EQ(queue().queue.boot_failures(), 0U);

  // It is still active.
  cloud.end(cloud.instances.front(), "Server.SpotInstanceTermination", false);
  cluster.run_until([&] { return cloud.instances.size() == 1001; }, 30s);
}

}  // namespace
}  // namespace towline::sim
