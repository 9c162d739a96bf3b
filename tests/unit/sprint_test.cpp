#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {
namespace {

// One cpu and one GPU, with a queue of tasks 1 to 9 of a job whose earlier ones have just ended.
class SprintTest : public testing::Test {
 protected:
  SprintTest() {
    spec.add_args("true");
    spec.set_submit_dir("/");
    spec.set_cpus(1);
  }

  static Attempt task(std::uint32_t id) { return {JobId{1}, TaskId{id}}; }

  static pb::WorkerConfig config() {
    pb::Hardware hardware;
    for (const char* each : {"cpus=[0]", "gpus/nvidia=[0]"}) {
      *hardware.add_resources() = parse_resource_definition(each).value();
    }
    pb::WorkerConfig config;
    set_hardware(config, hardware);
    return config;
  }

  static std::string ids_of(const std::vector<Attempt>& attempts) {
    std::set<std::uint32_t> ids;
    for (const Attempt& attempt : attempts) ids.insert(raw(attempt.task));
    return fmt::format("{}", fmt::join(ids, ""));
  }

  void assign(JobId job, std::uint32_t first, std::uint32_t last) {
    pb::ToWorker::Assign assign;
    assign.set_job(raw(job));
    assign.set_is_ahead(true);
    for (std::uint32_t id = first; id <= last; ++id) {
      pb::ToWorker::Assign::Task& each = *assign.add_tasks();
      each.set_id(id);
      each.set_entry(std::string(id % 3, 'e'));
      each.set_instance(id == rerun ? 1 : 0);
    }
    pool.enqueue(now.instant, assign, std::make_shared<const pb::TaskSpec>(spec));
  }

  void pass(Duration span) {
    now = {now.instant + span, now.wall + span};
    pool.on_deadline(now);
  }

  pb::Progress end(std::uint32_t id, const pb::Outcome& outcome = {}) {
    pool.on_exit(now.instant, task(id), outcome);
    return pool.take_result(now.instant).value();
  }

  // The ids of what starts next, in a sprint or alone.
  std::string start() {
    const auto alone = pool.start_tasks(now, {}, {});
    return ids_of(alone.empty() ? pool.take_sprints().at(0).attempts
                                : std::vector{alone.at(0).attempt});
  }

  void run_alone(int times, Duration each_takes, const pb::Outcome& outcome = {}) {
    for (; times > 0; --times) {
      assign(JobId{1}, 0, 0);
      EXPECT_EQ(start(), "0");
      pass(each_takes);
      end(0, outcome);
    }
  }

  std::string start_nine() {
    assign(JobId{1}, 1, 9);
    return start();
  }

  std::string start_after(Duration each_took = 1ms, int earlier = 9) {
    pool = TaskPool{now.instant, config(), std::nullopt};
    run_alone(earlier, each_took);
    return start_nine();
  }

  std::vector<pb::Progress> end_sprint(std::size_t laps) {
    return pool.on_sprint_end(now.instant, task(1), std::vector(laps, Lap{1ms, 0.5, 7}));
  }

  Now now{{}, from_unix_ns(1)};
  pb::TaskSpec spec;
  std::optional<std::uint32_t> rerun;
  TaskPool pool{now.instant, config(), std::nullopt};
};

TEST_F(SprintTest, TakesAsManyAsFitItsTime) {
  EXPECT_EQ(start_after(1ms), "123456789");
  EXPECT_EQ(start_after(6ms), "1234");
  EXPECT_EQ(start_after(19ms), "12");
  EXPECT_EQ(start_after(20ms), "1");
}

TEST_F(SprintTest, IsNoLongerThanTheStreakOfQuickSuccesses) {
  run_alone(9, 1ms);
  run_alone(1, 1ms, make_outcome(pb::Outcome::EXITED, 1));
  run_alone(5, 1ms);
  EXPECT_EQ(start_nine(), "12345");
  EXPECT_EQ(start_after(1ms, 1), "1");
}

TEST_F(SprintTest, ComesAfterASlowFirstTaskToo) {
  run_alone(1, 9ms);
  run_alone(20, 1ms);
  EXPECT_EQ(start_nine(), "123456789");
}

TEST_F(SprintTest, IsNotForTasksThatTheWorkerMustAttendTo) {
  const pb::TaskSpec plain = spec;
  const auto start_with = [&](const auto& change) {
    spec = plain;
    change();
    return start_after();
  };
  EXPECT_EQ(start_with([&] { spec.mutable_out()->set_kind(pb::Sink::RELAY); }), "1");
  EXPECT_EQ(start_with([&] { spec.add_outputs("result"); }), "1");
  EXPECT_EQ(start_with([&] { spec.set_task_dir(true); }), "1");
  EXPECT_EQ(start_with([&] { spec.mutable_policy()->set_is_call(true); }), "1");
  EXPECT_EQ(start_with([&] { spec.mutable_policy()->set_warn_signal(10); }), "1");
  EXPECT_EQ(start_with([&] { spec.set_time_limit(Duration{20ms}.count()); }), "1");
  EXPECT_EQ(
      start_with([&] { set_variants(spec, {make_variant({make_need("gpus/nvidia", kUnit)})}); }),
      "1");
}

TEST_F(SprintTest, IsNotForTasksOnProbation) {
  rerun = 6;
  EXPECT_EQ(start_after(), "12345");
  rerun = 1;
  EXPECT_EQ(start_after(), "1");
  rerun.reset();
  spec.set_crash_limit(1);
  EXPECT_EQ(start_after(), "1");
}

TEST_F(SprintTest, LaunchesEachFollowerAsItWouldBeLaunchedAlone) {
  spec.add_args("%{TASK_ID}%{ENTRY}");
  spec.mutable_out()->set_kind(pb::Sink::FILE);
  spec.mutable_out()->set_path("%{TASK_ID}.out");
  spec.set_expand_args(true);
  spec.set_pin(pb::TaskSpec::TASKSET);
  spec.set_cwd("in-%{TASK_ID}");
  spec.mutable_err()->set_kind(pb::Sink::FILE);
  spec.mutable_err()->set_path("%{CWD}/%{TASK_ID}.%{INSTANCE_ID}");
  run_alone(9, 1ms);
  assign(JobId{1}, 5, 13);
  ASSERT_TRUE(pool.start_tasks(now, {}, {}).empty());
  pb::Launch launch = pool.take_sprints().at(0).launch;
  const auto followers = std::exchange(*launch.mutable_followers(), {});
  ASSERT_EQ(followers.size(), 8);
  for (std::uint32_t id = 6; const pb::Launch::Follower& follower : followers) {
    turn_into(launch, follower);
    pool = TaskPool{now.instant, config(), std::nullopt};
    assign(JobId{1}, id, id);
    EXPECT_EQ(launch.SerializeAsString(),
              pool.start_tasks(now, {}, {}).at(0).launch.SerializeAsString());
    ++id;
  }
}

TEST_F(SprintTest, GivesEachLapItsOwnResultAndKeepsTheOrder) {
  start_after();
  const std::vector<pb::Progress> news = end_sprint(2);
  ASSERT_EQ(news.size(), 3U);
  EXPECT_EQ(news[1].attempt().task(), 2U);
  EXPECT_EQ(news[1].started_at(), to_unix_ns(now.wall + 1ms));
  EXPECT_EQ(news[1].ran_for(), Duration{1ms}.count());
  EXPECT_EQ(news[1].usage().peak_kib(), 7U);
  EXPECT_TRUE(news[1].has_outcome());
  EXPECT_FALSE(news[2].has_outcome());
  EXPECT_TRUE(pool.start_tasks(now, {}, {}).empty());
  pass(5ms);
  EXPECT_EQ(end(3).ran_for(), Duration{3ms}.count());
  EXPECT_EQ(start(), "456789");
}

TEST_F(SprintTest, IsCutWhenItTakesLongAndItsTaskIsTimedFromItsOwnStart) {
  spec.set_time_limit(Duration{100ms}.count());
  start_after();
  EXPECT_EQ(pool.starts().at(0).attempt().task(), 1U);
  pass(24ms);
  EXPECT_EQ(pool.next_deadline(), now.instant + 1ms);
  pass(1ms);
  EXPECT_EQ(ids_of(pool.take_cuts()), "1");
  end_sprint(5);
  pass(79ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "");
  pass(1ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "6");
}

TEST_F(SprintTest, AStopWaitsToLearnWhichTaskRuns) {
  start_after();
  pool.stop(now.instant, {task(1), task(3), task(5)});
  pool.signal(task(3), 10);
  EXPECT_EQ(ids_of(pool.take_cuts()), "1");
  EXPECT_EQ(ids_of(pool.take_stops()) + ids_of(pool.take_returned()), "");
  EXPECT_TRUE(is_success(end_sprint(2).front().outcome()));
  EXPECT_EQ(ids_of(pool.take_stops()), "3");
  EXPECT_EQ(ids_of(pool.take_returned()), "5");
  EXPECT_EQ(pool.take_signals().at(0).attempt, task(3));
  EXPECT_EQ(ids_of(pool.attempts()), "346789");
}

TEST_F(SprintTest, GivesBackOnlyWhatHasNotRun) {
  start_after();
  pool.clear_queue(JobId{2});
  EXPECT_EQ(ids_of(pool.take_cuts()), "");
  pool.clear_queue(JobId{1});
  EXPECT_EQ(ids_of(pool.take_cuts()), "1");
  EXPECT_EQ(ids_of(pool.attempts()), "123456789");
  end_sprint(3);
  EXPECT_EQ(ids_of(pool.take_returned()), "56789");
  EXPECT_EQ(ids_of(pool.take_stops()), "");
}

TEST_F(SprintTest, HoldsUpAWorkerThatLeaves) {
  start_after();
  pool.stop_running(now.instant, false);
  EXPECT_TRUE(pool.is_running_any());
  end_sprint(7);
  EXPECT_EQ(ids_of(pool.take_stops()), "8");
  EXPECT_EQ(ids_of(pool.take_returned()), "9");
}

TEST_F(SprintTest, ItsFollowersStillCountAsBacklog) {
  EXPECT_EQ(start_after(), "123456789");
  EXPECT_TRUE(pool.has_backlog());
  end_sprint(4);
  EXPECT_FALSE(pool.has_backlog());
}

TEST_F(SprintTest, MakesWayForAHigherPriority) {
  start_after();
  assign(JobId{2}, 0, 0);
  EXPECT_EQ(ids_of(pool.take_cuts()), "");
  spec.set_priority(1);
  assign(JobId{3}, 0, 0);
  EXPECT_EQ(ids_of(pool.take_cuts()), "1");
}

}  // namespace
}  // namespace towline::core
