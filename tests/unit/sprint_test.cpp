#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "base/frames.hpp"
#include "core/model/resources.hpp"
#include "core/model/successes.hpp"
#include "core/worker/definitions.hpp"
#include "core/worker/follower.hpp"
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
      each.set_entry(std::string(entry_bytes + (id % 3), 'e'));
      each.set_instance(id == rerun ? 1 : 0);
    }
    if (!sent_spec || sent_spec->SerializeAsString() != spec.SerializeAsString()) {
      sent_spec = std::make_shared<const pb::TaskSpec>(spec);
    }
    pool.enqueue(now.instant, assign, sent_spec);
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
    if (!alone.empty()) return ids_of({alone.at(0).attempt});
    const SprintStart started = pool.take_sprint_orders().starts.at(0);
    sprint = started.lineup.sprint;
    return ids_of({started.first}) + ids_of(started.lineup.attempts);
  }

  std::vector<Attempt> feed() {
    EXPECT_TRUE(pool.start_tasks(now, {}, {}).empty());
    const SprintOrders orders = pool.take_sprint_orders();
    return orders.lineups.empty() ? std::vector<Attempt>{} : orders.lineups.at(0).attempts;
  }

  static std::vector<pb::Progress> listed(const SprintNews& news) {
    std::vector<pb::Progress> list;
    for_each_success(news.laps, [&](const pb::Progress& each) { list.push_back(each); });
    if (news.start) list.push_back(*news.start);
    return list;
  }

  bool is_cut() { return pool.take_cuts() == std::vector{sprint}; }

  std::vector<pb::Progress> look(std::size_t laps, Duration each_took = 1ms) {
    pass(each_took * laps);
    return listed(pool.on_laps(now, sprint, std::vector(laps, Lap{each_took})));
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
    pass(1ms * laps);
    return listed(pool.on_sprint_end(now, sprint, std::vector(laps, Lap{1ms, 0.5, 7})));
  }

  Now now{{}, from_unix_ns(1)};
  pb::TaskSpec spec;
  std::shared_ptr<const pb::TaskSpec> sent_spec;
  SprintId sprint{};
  std::size_t entry_bytes = 0;
  std::optional<std::uint32_t> rerun;
  TaskPool pool{now.instant, config(), std::nullopt};
};

TEST_F(SprintTest, TakesAsManyAsFitItsTime) {
  EXPECT_EQ(start_after(1ms), "123456789");
  EXPECT_EQ(start_after(15ms), "1234567");
  EXPECT_EQ(start_after(19ms), "123456");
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
  EXPECT_EQ(start_with([&] { spec.set_time_limit(Duration{69ms}.count()); }), "1");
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
  auto [first, launch, lineup] = pool.take_sprint_orders().starts.at(0);
  launch.clear_begins_sprint();
  ASSERT_EQ(lineup.attempts.size(), 8U);
  std::string_view followers = lineup.followers;
  std::string_view follower;
  for (std::uint32_t id = 6; id <= 13; ++id) {
    ASSERT_TRUE(take_frame(followers, follower));
    turn_into(launch, follower);
    pool = TaskPool{now.instant, config(), std::nullopt};
    assign(JobId{1}, id, id);
    EXPECT_EQ(launch.SerializeAsString(),
              pool.start_tasks(now, {}, {}).at(0).launch.SerializeAsString());
  }
}

TEST_F(SprintTest, AFollowerSaysWhetherItsVariablesHaveMoved) {
  const auto batch = std::make_shared<const Batch>(Batch{std::make_shared<pb::TaskSpec>(spec)});
  pb::Launch launch;
  const auto stays_with = [&](std::uint32_t id, const std::string& entry) {
    std::string framed;
    append_follower(framed, {task(id), batch, entry}, {});
    return turn_into(launch, std::string_view{framed}.substr(sizeof(std::uint32_t)));
  };
  EXPECT_FALSE(stays_with(8, "abc"));
  EXPECT_TRUE(stays_with(9, "def"));
  EXPECT_FALSE(stays_with(10, "g"));  // As long in all.
  EXPECT_FALSE(stays_with(11, "gh"));
}

TEST_F(SprintTest, GivesEachLapItsOwnResultAndKeepsTheOrder) {
  start_after();
  const std::vector<pb::Progress> news = end_sprint(2);
  ASSERT_EQ(news.size(), 3U);
  EXPECT_EQ(news[1].attempt().task(), 2U);
  EXPECT_EQ(news[1].started_at(), to_unix_ns(now.wall - 1ms));
  EXPECT_EQ(news[1].ran_for(), Duration{1ms}.count());
  EXPECT_EQ(news[1].usage().peak_kib(), 7U);
  EXPECT_TRUE(news[1].has_outcome());
  EXPECT_FALSE(news[2].has_outcome());
  EXPECT_TRUE(pool.start_tasks(now, {}, {}).empty());
  pass(3ms);
  EXPECT_EQ(end(3).ran_for(), Duration{3ms}.count());
  EXPECT_EQ(start(), "456789");
}

TEST_F(SprintTest, GoesOnAfterALookWithWhatHasComeSince) {
  start_after(15ms);
  EXPECT_EQ(ids_of(feed()), "");
  const std::vector<pb::Progress> news = look(3, 15ms);
  ASSERT_EQ(news.size(), 4U);
  EXPECT_EQ(news[3].attempt().task(), 4U);
  EXPECT_EQ(pool.starts().at(0).SerializeAsString(), news[3].SerializeAsString());
  EXPECT_FALSE(pool.is_running(task(3)));
  assign(JobId{1}, 10, 12);
  EXPECT_EQ(ids_of(feed()), "8910");
  EXPECT_FALSE(is_cut());
  EXPECT_EQ(end_sprint(6).back().attempt().task(), 10U);
  EXPECT_EQ(ids_of(pool.attempts()), "101112");
}

TEST_F(SprintTest, TakesNoMoreWhileAnEarlierTaskWaits) {
  start_after();
  look(4);
  assign(JobId{2}, 0, 0);
  assign(JobId{1}, 10, 12);
  EXPECT_EQ(ids_of(feed()), "");
  pool.clear_queue(JobId{2});
  EXPECT_EQ(ids_of(feed()), "101112");
}

TEST_F(SprintTest, TakesNoMoreOnceItIsCut) {
  start_after();
  look(4);
  pool.signal(task(5), 10);
  assign(JobId{1}, 10, 12);
  EXPECT_EQ(ids_of(feed()), "");
}

TEST_F(SprintTest, TakesNoMoreThanTheWorkerHasTimeFor) {
  pb::Variant variant = make_variant({make_need("cpus", kUnit)});
  variant.set_min_time(Duration{1s}.count());
  set_variants(spec, {variant});
  start_after();
  look(4);
  assign(JobId{1}, 10, 12);
  pool.end_by(now.instant + 999ms);
  EXPECT_EQ(ids_of(feed()), "");
}

TEST_F(SprintTest, NeverHoldsMoreThanItsBoard) {
  start_after(1us, 1000);
  assign(JobId{1}, 10, 1000);
  EXPECT_EQ(feed().size(), kMostInSprint - 9);

  entry_bytes = kMostSprintBytes / 7;  // It is in two variables.
  EXPECT_EQ(start_after(), "1234");
  look(3);
  EXPECT_EQ(ids_of(feed()), "56");
}

TEST_F(SprintTest, IsLookedAtBeforeHalfOfTheWorkersTasksAreUsedUp) {
  start_after(4ms, 100);
  EXPECT_EQ(pool.next_deadline(), now.instant + 18ms);
  assign(JobId{1}, 10, 99);
  feed();
  pass(49ms);
  EXPECT_FALSE(pool.take_sprint_orders().looks);
  pass(1ms);
  EXPECT_TRUE(pool.take_sprint_orders().looks);
  EXPECT_EQ(pool.next_deadline(), now.instant + 50ms);
}

TEST_F(SprintTest, IsCutWhenItsTasksHaveBecomeSlower) {
  start_after(1ms, 100);
  assign(JobId{1}, 10, 99);
  feed();
  look(5, 2ms);
  EXPECT_FALSE(is_cut());
  look(5, 10ms);
  EXPECT_TRUE(is_cut());
}

TEST_F(SprintTest, FollowsAWallClockThatIsSet) {
  start_after();
  now.wall += 1h;
  const pb::Progress start = look(1).back();
  EXPECT_EQ(start.started_at(), to_unix_ns(now.wall));
}

TEST_F(SprintTest, IsCutWhenATaskTakesLongWhichIsTimedFromItsOwnStart) {
  spec.set_time_limit(Duration{100ms}.count());
  start_after();
  EXPECT_EQ(pool.starts().at(0).attempt().task(), 1U);
  look(5);
  pass(19ms);
  look(0);
  EXPECT_FALSE(is_cut());
  pass(1ms);
  look(0);
  EXPECT_TRUE(is_cut());
  end_sprint(0);
  pass(79ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "");
  pass(1ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "6");
}

TEST_F(SprintTest, AfterAStallItsTaskMayHaveEndedInTime) {
  spec.set_time_limit(Duration{100ms}.count());
  start_after();
  pass(1h);
  end_sprint(0);
  pass(0s);
  pass(999ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "");
  pass(2ms);
  EXPECT_EQ(ids_of(pool.take_stops()), "1");
}

TEST_F(SprintTest, AStopWaitsToLearnWhichTaskRuns) {
  start_after();
  pool.stop(now.instant, {task(1), task(3), task(5)});
  pool.signal(task(3), 10);
  EXPECT_TRUE(is_cut());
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
  EXPECT_FALSE(is_cut());
  pool.clear_queue(JobId{1});
  EXPECT_TRUE(is_cut());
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
  EXPECT_FALSE(is_cut());
  spec.set_priority(1);
  assign(JobId{3}, 0, 0);
  EXPECT_TRUE(is_cut());
}

}  // namespace
}  // namespace towline::core
