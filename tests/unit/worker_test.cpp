#include "core/worker/worker.hpp"

#include <gtest/gtest.h>

#include "base/limits.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"

namespace towline::core {
namespace {

pb::TaskSpec needing(const std::vector<pb::Need>& needs, Duration min_time = {}) {
  pb::Variant variant = make_variant(needs);
  variant.set_min_time(min_time.count());
  pb::TaskSpec spec;
  spec.add_args("true");
  spec.set_submit_dir("/");
  set_variants(spec, {variant});
  return spec;
}

pb::TaskSpec on_cpus(Amount count, pb::Need::Policy policy = pb::Need::COMPACT) {
  return needing({make_need(kCpus, count * kUnit, policy)});
}

pb::TaskSpec streaming_to(const std::string& directory) {
  pb::TaskSpec spec = on_cpus(1);
  spec.mutable_out()->set_kind(pb::Sink::STREAM);
  spec.set_stream_dir(directory);
  return spec;
}

Attempt task(std::uint32_t id) { return {JobId{1}, TaskId{id}}; }

// A welcomed worker with cpus=2x2 and one licence, and an hour to live.
class WorkerTest : public testing::Test {
 protected:
  WorkerTest() {
    worker.on_linked(now.instant);
    pb::ToWorker welcome;
    welcome.mutable_welcome()->set_worker(1);
    welcome.mutable_welcome()->set_reconnect_timeout(Duration{24h}.count());
    worker.on_message(now.instant, welcome);
  }

  static pb::WorkerConfig config() {
    pb::Hardware hardware;
    for (const char* each : {"cpus=2x2", "licence=sum(1)"}) {
      *hardware.add_resources() = parse_resource_definition(each).value();
    }
    pb::WorkerConfig config;
    set_hardware(config, hardware);
    config.set_heartbeat(Duration{8s}.count());
    config.set_time_limit(Duration{1h}.count());
    return config;
  }

  void assign(std::uint32_t id, const pb::TaskSpec& spec, bool is_ahead = false) {
    pb::ToWorker message;
    message.mutable_assign()->set_job(1);
    message.mutable_assign()->set_is_ahead(is_ahead);
    message.mutable_assign()->add_tasks()->set_id(id);
    *message.mutable_assign()->mutable_spec() = spec;
    worker.on_message(now.instant, message);
  }

  void end(std::uint32_t id) { worker.on_exit(now.instant, task(id), {}); }

  // What the worker does, in words.
  std::string settle(Duration later = {}) {
    now = {now.instant + later, now.wall + later};
    effects = worker.settle(now);
    std::string deeds;
    const auto did = [&](std::string_view verb, const auto& object) {
      deeds += fmt::format("{}{} {}", deeds.empty() ? "" : ", ", verb, object);
    };
    for (const auto& start : effects.start) did("start", raw(start.attempt.task));
    for (const Attempt& attempt : effects.stop) did("stop", raw(attempt.task));
    for (const SignalOrder& order : effects.signal) did("send", signal_name(order.signal));
    for (const DrainOrder& order : effects.drain) {
      did("end by", signal_name(order.kills ? kSigKill : order.signal));
    }
    for (const Attempt& attempt : effects.resume_output) did("resume", raw(attempt.task));
    for (const StreamWrite& write : effects.write) {
      did(write.syncs ? "sync" : "write", write.directory);
    }
    for (const pb::FromWorker& message : effects.send) {
      if (message.has_notice()) did("notify", message.notice().message());
      if (message.has_leave()) did("leave", raw(message.leave().reason()));
      for (const pb::Attempt& each : message.parked().attempts()) did("park", each.task());
      for (const pb::Attempt& each : message.report().returned()) did("return", each.task());
      for (const pb::Progress& each : message.report().progress()) {
        if (each.has_outcome()) {
          did(is_success(each.outcome()) ? "finish" : "fail", each.attempt().task());
        }
      }
    }
    return deeds;
  }

  Now now{{}, from_unix_ns(1)};
  Worker worker{now.instant, Token{1}, config(), "towline"};
  WorkerEffects effects;
};

TEST_F(WorkerTest, ReportsATaskOnProbationBeforeAnyOtherStarts) {
  pb::TaskSpec fragile = on_cpus(4);
  fragile.set_crash_limit(1);
  assign(1, fragile);
  for (std::uint32_t id = 2; id < 12; ++id) assign(id, on_cpus(4), true);
  EXPECT_EQ(settle(), "start 1");
  EXPECT_TRUE(effects.sends_first);
  end(1);
  EXPECT_EQ(settle(), "start 2, finish 1");
  EXPECT_TRUE(effects.sends_first);
  end(2);
  EXPECT_EQ(settle(), "start 3");
  EXPECT_FALSE(effects.sends_first);
}

TEST_F(WorkerTest, StartsByPriorityThenNeedThenArrival) {
  pb::TaskSpec urgent = on_cpus(1);
  urgent.set_priority(1);
  assign(1, on_cpus(1), true);
  assign(2, on_cpus(1), true);
  assign(3, on_cpus(1));
  assign(4, urgent, true);
  EXPECT_EQ(settle(), "start 4, start 3, start 1, start 2");
}

TEST_F(WorkerTest, LetsTasksPassOneThatCannotStart) {
  assign(1, on_cpus(3));
  assign(2, on_cpus(2));
  assign(3, on_cpus(1));
  assign(4, needing({make_need("licence", kUnit)}));
  EXPECT_EQ(settle(), "start 1, start 3, start 4");
  end(1);
  EXPECT_EQ(settle(), "start 2, finish 1");
}

TEST_F(WorkerTest, ReturnsAtOnceWhatItCannotPlaceUnlessThatWasMeantToQueue) {
  assign(1, on_cpus(2, pb::Need::SCATTER));
  assign(2, on_cpus(2, pb::Need::STRICT_COMPACT));
  assign(3, on_cpus(2, pb::Need::STRICT_COMPACT), true);
  assign(4, needing({make_need("fpga", kUnit)}));
  EXPECT_EQ(settle(), "start 1, return 4, return 2");
  end(1);
  EXPECT_EQ(settle(), "start 3, finish 1");
}

TEST_F(WorkerTest, KeepsToItsTimeLimit) {
  settle();
  EXPECT_EQ(effects.send.front().registration().time_left(), Duration{1h}.count());
  settle(30min);
  assign(1, needing({make_need(kCpus, kUnit)}, 31min), true);
  assign(2, needing({make_need(kCpus, kUnit)}, 30min));
  EXPECT_EQ(settle(), "start 2, return 1");
  EXPECT_EQ(settle(30min), "stop 2");
  end(2);
  EXPECT_EQ(settle(), fmt::format("leave {}", raw(pb::TIME_LIMIT)));
  settle(5s);
  EXPECT_FALSE(effects.exit.value().is_failure);
}

TEST_F(WorkerTest, IsNotGivenTimeByARenewalThatItHasNotAskedFor) {
  settle();
  for (const Duration stamp : {Duration{1h}, Duration::max()}) {
    pb::ToWorker message;
    message.set_renewed(stamp.count());
    worker.on_message(now.instant, message);
    settle();
    EXPECT_FALSE(effects.watchdog);
  }
}

TEST(Lease, IsBoundedWhateverTheConfigSays) {
  pb::WorkerConfig config;
  config.set_reconnect_timeout(Duration::max().count());
  EXPECT_EQ(lease_of(config), limits::kDuration);
  config.set_reconnect_timeout(Duration::min().count());
  EXPECT_EQ(requeue_after(config), kRequeueMargin);
}

TEST_F(WorkerTest, WarnsOfATimeLimitAndTakesOnlyARequeueForAnAnswer) {
  pb::TaskSpec spec = on_cpus(1);
  spec.set_time_limit(Duration{1min}.count());
  spec.mutable_policy()->set_warn_signal(10);
  spec.mutable_policy()->set_warn_lead(Duration{10s}.count());
  spec.mutable_policy()->add_requeue_on(75);
  for (const std::uint32_t id : {1, 2}) assign(id, spec);
  settle();
  EXPECT_EQ(settle(49s), "");
  EXPECT_EQ(settle(1s), "send SIGUSR1, send SIGUSR1");
  EXPECT_EQ(settle(10s), "stop 1, stop 2");
  end(1);
  worker.on_exit(now.instant, task(2), make_outcome(pb::Outcome::EXITED, 75));
  ASSERT_EQ(settle(), "fail 1, fail 2");
  const auto& results = effects.send.back().report().progress();
  EXPECT_EQ(results[0].outcome().kind(), pb::Outcome::TIMED_OUT);
  EXPECT_EQ(results[1].outcome().code(), 75);
}

TEST_F(WorkerTest, CutsAGraceShortWhenItIsInterruptedAgain) {
  pb::TaskSpec spec = on_cpus(1);
  spec.mutable_policy()->set_stop_signal(kSigTerm);
  assign(1, spec);
  settle();
  worker.shut_down(now.instant, "interrupted", false);
  EXPECT_EQ(settle(), "end by SIGTERM");
  EXPECT_EQ(settle(20s), "");
  EXPECT_FALSE(effects.exit);
  worker.shut_down(now.instant, "interrupted", false);
  EXPECT_EQ(settle(1s), "end by SIGKILL");
}

TEST_F(WorkerTest, HoldsTheNewestNoticesThroughAnOutageAndSendsThemBeforeTheResult) {
  assign(1, on_cpus(1));
  settle();
  worker.on_outage(now.instant, {});
  for (int number = 0; number < 5000; ++number) worker.on_notice(task(1), std::to_string(number));
  EXPECT_FALSE(worker.on_notice(task(2), "not running"));
  end(1);
  EXPECT_EQ(settle(), "");
  worker.on_link_resumed();
  const std::string deeds = settle();
  EXPECT_TRUE(deeds.starts_with("notify 904, notify 905") &&
              deeds.ends_with("notify 4999, finish 1"));
}

TEST_F(WorkerTest, HoldsAResultUntilItsOutputIsWritten) {
  assign(1, streaming_to("a-%{JOB_ID}"));
  EXPECT_EQ(settle(), "start 1");
  worker.on_output(task(1), pb::Piece::OUT, "early");
  EXPECT_EQ(settle(100ms), "write /a-1");
  end(1);
  EXPECT_EQ(settle(), "");
  worker.on_written(now.instant, "/a-1", {});
  EXPECT_EQ(settle(), "sync /a-1");
  EXPECT_EQ(settle(1s), "park 1");
  worker.on_linked(now.instant);
  settle();
  EXPECT_EQ(effects.send.front().registration().held_size(), 1);
}

TEST_F(WorkerTest, PausesOnlyTheTasksOfADirectoryThatLags) {
  assign(1, streaming_to("slow"));
  assign(2, streaming_to("quick"));
  settle();
  EXPECT_EQ(settle(100ms), "write /quick, write /slow");
  std::size_t taken = 0;
  while (worker.on_output(task(1), pb::Piece::OUT, std::string(65536, 'x'))) taken += 65536;
  EXPECT_LT(taken, 4 * limits::kMiB);
  EXPECT_TRUE(worker.on_output(task(2), pb::Piece::OUT, "x"));
  worker.on_written(now.instant, "/slow", {});
  EXPECT_EQ(settle(), "resume 1, write /slow");
}

TEST_F(WorkerTest, FailsEveryOpenStreamOfADirectoryAfterAWriteError) {
  for (const std::uint32_t id : {1, 2}) assign(id, streaming_to("full"));
  settle();
  end(1);
  EXPECT_EQ(settle(), "sync /full");
  worker.on_written(now.instant, "/full", fail("no space"));
  EXPECT_EQ(settle(), "stop 2, fail 1");
  end(2);
  EXPECT_EQ(settle(), "fail 2");
  const pb::Outcome& outcome = effects.send.back().report().progress(0).outcome();
  EXPECT_EQ(std::pair(outcome.kind(), outcome.message()),
            std::pair(pb::Outcome::OUTPUT_LOST, std::string{"no space"}));
}

}  // namespace
}  // namespace towline::core
