// Named moments of a campaign's bad days: retries, bad nodes, checkpoints and steering.
#include <gtest/gtest.h>

#include "base/limits.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"
#include "sim/bad_days.hpp"
#include "sim/task_files.hpp"
#include "sim/workload.hpp"

namespace towline::sim {
namespace {

using Order = pb::Request::Steer;
using Kinds = std::vector<std::string>;

class BadDay : public testing::Test {
 protected:
  static pb::JobSpec array_with(std::uint32_t tasks, const Habits& habits,
                                std::uint32_t retries = 0) {
    pb::JobSpec spec = array_job(tasks, 100ms);
    add_habits(*spec.mutable_task(), habits);
    if (retries > 0) spec.mutable_task()->mutable_policy()->set_retries(retries);
    return spec;
  }

  void add_workers(std::initializer_list<Defect> defects, std::uint32_t cpus = 2) {
    for (const Defect defect : defects) {
      const WorkerProcess& worker = cluster.add_worker(worker_config(cpus));
      cluster.workers.back()->defect = defect;
      cluster.run_until([&] { return worker.id() != WorkerId{}; });
    }
  }

  JobId submit(const pb::JobSpec& spec) {
    const ClientProcess& client = cluster.add_client({{spec}});
    cluster.run_until([&] { return client.job() != JobId{}; });
    return client.job();
  }

  void ask(const pb::Request& request) {
    cluster.server().ask(request);
    cluster.run_for(10ms);
  }

  void edit_memory(JobId id, std::uint64_t mib) {
    pb::Request request = steering(Order::EDIT, raw(id));
    request.mutable_steer()->mutable_edit()->set_memory(mib * limits::kMiB);
    ask(request);
  }

  const core::Job& job(JobId id = JobId{1}) { return cluster.server().state().jobs().at(id); }

  // Those that have ever been.
  std::vector<std::uint32_t> benched() {
    std::vector<std::uint32_t> ids;
    for (const core::Stint* worker : cluster.server().state().stints()) {
      if (worker->bench.times() > 0) ids.push_back(raw(worker->id));
    }
    return ids;
  }

  Cluster cluster{7};
};

TEST_F(BadDay, AWorkerThatLacksTheProgramIsBenchedAndCostsNoTask) {
  add_workers({Defect::none, Defect::lacks_programs, Defect::none});
  submit(array_with(2000, {}));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 2000U);
  EXPECT_EQ(benched(), std::vector{2U});
  EXPECT_TRUE(cluster.server().state().workers().at(WorkerId{2}).is_benched());
}

TEST_F(BadDay, ItIsBenchedBeforeAnyLongSiblingHasEnded) {
  add_workers({Defect::none, Defect::lacks_programs});
  submit(array_with(20, {.work = 1min}));
  cluster.run_for(10s);
  EXPECT_EQ(benched(), std::vector{2U});
  EXPECT_EQ(job().count(pb::FAILED), 0U);
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 20U);
}

TEST_F(BadDay, ItCostsNoTaskWhileTheOthersAreBusy) {
  add_workers({Defect::none}, 1);
  submit(array_with(1, {.work = 1min}));
  cluster.run_for(1s);
  add_workers({Defect::lacks_programs}, 8);
  const JobId large = submit(array_with(1000, {}));
  cluster.run_for(30s);
  EXPECT_EQ(cluster.server().why(large), Kinds{"other_worker"});
  cluster.settle();
  EXPECT_EQ(job(large).count(pb::FINISHED), 1000U);
}

TEST_F(BadDay, ItCostsNoTaskOfAJobTooSmallForABench) {
  add_workers({Defect::lacks_programs, Defect::none}, 1);
  submit(array_with(2, {}));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 2U);
  EXPECT_EQ(job().reruns.size(), 1U);
}

TEST_F(BadDay, AProgramThatIsNowhereIsSoughtTwiceOnlyByAFewTasks) {
  add_workers({Defect::lacks_programs, Defect::lacks_programs});
  submit(array_with(1000, {}));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FAILED), 1000U);
  EXPECT_EQ(job().reruns.size(), 64U);
  EXPECT_TRUE(benched().empty());
}

TEST_F(BadDay, AFollowerWaitsUntilCanceledTasksAreGone) {
  add_workers({Defect::none});
  cluster.workers[0]->stop_time = 1h;
  pb::JobSpec spec = array_with(1, {.work = 1h});
  spec.mutable_task()->mutable_terms()->set_grace(Duration{20s}.count());
  cluster.add_client({.first = {spec}, .cancel_after = 2s});
  cluster.run_for(1s);
  spec = array_with(1, {});
  spec.add_after_any(1);
  const JobId follower = submit(spec);
  cluster.run_for(10s);
  EXPECT_EQ(job().count(pb::CANCELED), 1U);
  EXPECT_EQ(cluster.server().why(follower), Kinds{"after"});
  cluster.disk.compact();
  cluster.server().kill();
  cluster.start_server();
  EXPECT_EQ(cluster.server().why(follower), Kinds{"after"});
  cluster.settle();
  EXPECT_EQ(job(follower).count(pb::FINISHED), 1U);
}

TEST_F(BadDay, TwoBadWorkersDoNotClearEachOther) {
  add_workers({Defect::none, Defect::lacks_programs, Defect::lacks_programs});
  submit(array_with(60, {.work = 5s}, 1));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 60U);
  EXPECT_EQ(benched(), (std::vector{2U, 3U}));
}

TEST_F(BadDay, WhatABadWorkerHasStartedRunsAgainOnlyIfTheJobAllowsRetries) {
  add_workers({Defect::none, Defect::fails_programs, Defect::none});
  submit(array_with(1000, {}));
  cluster.settle();
  EXPECT_EQ(benched(), std::vector{2U});
  EXPECT_GT(job().count(pb::FAILED), 0U);
  EXPECT_TRUE(job().reruns.empty());

  ask(steering(Order::UNBENCH, 2));
  const JobId second = submit(array_with(1000, {}, 1));
  cluster.settle();
  EXPECT_EQ(job(second).count(pb::FINISHED), 1000U);
  EXPECT_EQ(cluster.server().state().workers().at(WorkerId{2}).bench.times(), 2U);
}

TEST_F(BadDay, TasksSayWhenOnlyABenchedWorkerCouldRunThem) {
  add_workers({Defect::none, Defect::lacks_programs});
  submit(array_with(1000, {}));
  cluster.settle();
  cluster.workers[0]->let_go();
  ask(steering(Order::DRAIN, 1));
  EXPECT_EQ(cluster.server().why(submit(array_with(1, {}))), Kinds{"benched"});
}

TEST_F(BadDay, TasksThatFailEverywhereBenchNobody) {
  add_workers({Defect::none, Defect::none, Defect::none});
  submit(array_with(300, {.flaky_percent = 100}));
  const JobId retried = submit(array_with(300, {.flaky_percent = 100}, 2));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FAILED) + job(retried).count(pb::FAILED), 600U);
  EXPECT_EQ(cluster.referee.launches_of({retried, TaskId{299}}), 3);
  EXPECT_TRUE(benched().empty());
}

TEST_F(BadDay, TasksThatFailByChanceBenchNobody) {
  add_workers({Defect::none, Defect::none, Defect::none});
  for (const std::uint32_t percent : {10, 30, 50}) {
    const JobId id = submit(array_with(1000, {.flaky_percent = percent}, percent == 30 ? 1 : 0));
    cluster.settle();
    EXPECT_GT(job(id).count(pb::FAILED), 50U);
  }
  EXPECT_TRUE(benched().empty());
}

TEST_F(BadDay, ARetryRestsAndPrefersAnotherWorker) {
  add_workers({Defect::fails_programs, Defect::none}, 1);
  pb::JobSpec spec = array_with(1, {}, 1);
  spec.mutable_task()->mutable_policy()->set_retry_delay(Duration{1min}.count());
  const JobId id = submit(spec);
  cluster.run_for(30s);
  EXPECT_EQ(cluster.server().why(id), Kinds{"retry_delay"});
  cluster.server().kill();
  cluster.disk.compact();
  cluster.settle();
  EXPECT_EQ(job().at({}).state, pb::FINISHED);
  EXPECT_EQ(job().at({}).worker, WorkerId{2});
}

TEST_F(BadDay, ATaskRestsOnAfterASnapshotThatGivesItsDependencyLater) {
  add_workers({Defect::none});
  pb::JobSpec failing = array_with(1, {.flaky_percent = 100}, 1);
  failing.mutable_task()->mutable_policy()->set_retry_delay(Duration{1min}.count());
  Submission graph{array_with(1, {}), {pb::Part{}}};
  graph.spec.set_is_graph(true);
  graph.parts[0].set_graph_size(2);
  graph.parts[0].add_tasks()->set_spec(failing.task().SerializeAsString());
  graph.parts[0].mutable_tasks(0)->add_deps(1);
  graph.parts[0].add_tasks()->set_spec(graph.spec.task().SerializeAsString());
  graph.parts[0].mutable_tasks(1)->set_id(1);
  cluster.add_client({graph});
  cluster.run_for(10s);
  cluster.disk.compact();
  cluster.server().kill();
  cluster.start_server();
  cluster.run_for(30s);
  EXPECT_EQ(cluster.referee.launches_of({JobId{1}, {}}), 1);
}

TEST_F(BadDay, ATaskGetsThroughThirtySecondsOfWorkOnWorkersThatLiveTen) {
  pb::JobSpec spec = array_with(1, {.work = 30s});
  spec.mutable_task()->set_crash_limit(1);
  spec.mutable_task()->mutable_policy()->set_warn_signal(kSaveSignal);
  spec.mutable_task()->mutable_policy()->set_warn_lead(Duration{2s}.count());
  submit(spec);
  pb::WorkerConfig config = worker_config(1);
  config.set_time_limit(Duration{10s}.count());
  for (int lives = 0; lives < 4; ++lives) {
    cluster.add_worker(config);
    cluster.run_for(11s);
  }
  EXPECT_EQ(job().count(pb::FINISHED), 1U);
  EXPECT_EQ(cluster.referee.launches_of({JobId{1}, {}}), 4);
  EXPECT_EQ(job().reruns_at({}).retries(), 0U);
}

TEST_F(BadDay, ATaskThatIgnoresItsStopSignalIsKilledAfterItsGrace) {
  add_workers({Defect::none});
  cluster.workers[0]->stop_time = 1h;
  pb::JobSpec spec = array_job(1, 1s);
  spec.mutable_task()->set_time_limit(Duration{5s}.count());
  add_habits(*spec.mutable_task(), {.work = 1h});
  spec.mutable_task()->mutable_policy()->set_stop_signal(3);
  spec.mutable_task()->mutable_terms()->set_grace(Duration{20s}.count());
  submit(spec);
  cluster.run_for(24s);
  EXPECT_EQ(cluster.workers[0]->signals, std::vector{3U});
  cluster.run_for(2s);
  EXPECT_EQ(cluster.workers[0]->signals, (std::vector{3U, kSigKill}));
  EXPECT_EQ(job().describe({}).failure().kind(), pb::Outcome::TIMED_OUT);
}

TEST_F(BadDay, EditedMemoryIsNotMultipliedByEarlierGrowth) {
  WorkerProcess& doomed = cluster.add_worker(largest_worker());
  pb::JobSpec spec = array_with(1, {.memory_mib = 35, .work = 10s});
  core::set_memory(*spec.mutable_task(), 10 * limits::kMiB);
  spec.mutable_task()->mutable_policy()->set_memory_factor(2);
  const JobId id = submit(spec);
  cluster.run_for(25s);
  EXPECT_EQ(job().task_at({}).policy().memory(), 40 * limits::kMiB);
  edit_memory(id, 50);
  doomed.kill();
  cluster.add_worker(largest_worker());
  cluster.settle();
  EXPECT_EQ(job().task_at({}).policy().memory(), 50 * limits::kMiB);
}

TEST_F(BadDay, AHoldCallsBackWhatWasSentAhead) {
  add_workers({Defect::none});
  const JobId id = submit(array_with(500, {.work = 5ms}));
  cluster.run_until([&] { return job().count(pb::ASSIGNED) > 20; });
  ask(steering(Order::HOLD, raw(id)));
  cluster.run_for(50ms);
  EXPECT_EQ(job().unfinished(), job().count(pb::WAITING));
  EXPECT_EQ(cluster.server().why(id), Kinds{"held"});
  ask(steering(Order::RELEASE, raw(id)));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 500U);
}

TEST_F(BadDay, ARetryBringsBackTheJobsThatWereAborted) {
  add_workers({Defect::fails_programs});
  pb::JobSpec spec = array_with(2, {});
  for (std::uint32_t earlier = 1; earlier <= 3; ++earlier) {
    submit(spec);
    spec.add_after(earlier);
  }
  cluster.settle();
  EXPECT_EQ(job(JobId{3}).count(pb::ABORTED), 2U);
  cluster.workers[0]->defect = Defect::none;
  cluster.disk.compact();
  cluster.server().kill();
  cluster.start_server();
  ask(steering(Order::RETRY, 1));
  EXPECT_EQ(cluster.server().why(JobId{3}), Kinds{"after"});
  cluster.settle();
  EXPECT_EQ(job(JobId{3}).count(pb::FINISHED), 2U);
  EXPECT_EQ(job(JobId{3}).rounds, 1U);
}

TEST_F(BadDay, ARetryPassesOverAGraphWithoutTasks) {
  add_workers({Defect::fails_programs});
  pb::JobSpec opening;
  opening.set_opens(true);
  pb::JobSpec graph = array_with(1, {});
  graph.clear_ids();
  graph.set_is_graph(true);
  cluster.add_client({.first = {opening}, .additions = {{array_with(1, {})}, {graph}}});
  cluster.settle();
  cluster.workers[0]->defect = Defect::none;
  ask(steering(Order::RETRY, 1));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 1U);
}

TEST_F(BadDay, ARetryDoesNotBringBackARunThatHasExited) {
  add_workers({Defect::fails_programs});
  pb::JobSpec spec = array_with(1, {});
  submit(spec);
  spec.add_after(1);
  spec.mutable_task()->mutable_out()->set_kind(pb::Sink::RELAY);
  const JobId run = submit(spec);
  cluster.settle();
  cluster.workers[0]->defect = Defect::none;
  ask(steering(Order::RETRY, 1));
  cluster.settle();
  EXPECT_EQ(job().count(pb::FINISHED), 1U);
  EXPECT_EQ(job(run).count(pb::ABORTED), 1U);
}

TEST_F(BadDay, ADrainedWorkerFinishesItsTasksAndTakesNoMore) {
  add_workers({Defect::none}, 1);
  const JobId id = submit(array_with(2, {.work = 1min}));
  cluster.run_for(1s);
  cluster.workers[0]->let_go();
  ask(steering(Order::DRAIN, 1));
  cluster.server().kill();
  cluster.disk.compact();
  cluster.start_server();
  cluster.run_for(2min);
  EXPECT_TRUE(cluster.workers[0]->has_left());
  EXPECT_EQ(job().count(pb::FINISHED), 1U);
  EXPECT_EQ(cluster.server().why(id), Kinds{"no_worker"});
}

TEST_F(BadDay, EachAttemptsLogComesBackFromAWorkerWithoutASharedDisk) {
  pb::WorkerConfig config = worker_config(1);
  config.set_no_shared_disk(true);
  cluster.add_worker(config);
  pb::JobSpec spec = array_with(1, {.flaky_percent = 100}, 1);
  spec.mutable_task()->mutable_out()->set_kind(pb::Sink::FILE);
  spec.mutable_task()->mutable_out()->set_path("/log");
  submit(spec);
  cluster.settle();
  const Tree& home = cluster.referee.home();
  EXPECT_EQ(version_of(home.files().at("/log.attempt-0").contents), 0U);
  EXPECT_EQ(version_of(home.files().at("/log").contents), 1U);
}

}  // namespace
}  // namespace towline::sim
