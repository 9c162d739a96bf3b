// What is left of workers that have gone.
#include <gtest/gtest.h>

#include "base/random.hpp"
#include "core/model/messages.hpp"
#include "core/survey/survey.hpp"
#include "sim/cluster.hpp"
#include "sim/states.hpp"
#include "sim/workload.hpp"

namespace towline::core {
namespace {

constexpr WallTime kFirstJoin{std::chrono::seconds{1U << 30U}};

class Turnover : public testing::Test {
 protected:
  void apply(pb::Fact fact) {
    fact.set_time(to_unix_ns(now += 1s));
    state.apply(std::move(fact));
  }

  WorkerId join(const pb::WorkerConfig& config) {
    pb::Fact fact;
    fact.mutable_joined()->set_worker(raw(state.last_worker()) + 1);
    *fact.mutable_joined()->mutable_config() = config;
    apply(fact);
    return state.last_worker();
  }

  void leave(WorkerId worker) {
    pb::Fact fact;
    fact.mutable_left()->set_worker(raw(worker));
    apply(fact);
  }

  // The task with its own id.
  void run_task_on(WorkerId worker) {
    pb::Fact fact;
    fact.mutable_assigned()->set_worker(raw(worker));
    fact.mutable_assigned()->set_job(1);
    fact.mutable_assigned()->add_tasks(raw(worker));
    apply(fact);
    fact.mutable_reported()->set_worker(raw(worker));
    pb::Progress& progress = *fact.mutable_reported()->add_progress();
    write_to(*progress.mutable_attempt(), {JobId{1}, TaskId{raw(worker)}});
    progress.set_started_at(to_unix_ns(now));
    progress.set_ran_for(Duration{1s}.count());
    progress.mutable_outcome();
    apply(fact);
  }

  // They leave in another order than they came in.
  void come_and_go(std::uint32_t workers) {
    pb::Fact fact;
    fact.mutable_identity()->set_server_uid("run");
    apply(fact);
    fact.mutable_submitted()->set_job(1);
    *fact.mutable_submitted()->mutable_spec() = sim::array_job(workers + 1, 1s);
    apply(fact);
    Random random{1};
    while (raw(state.last_worker()) < workers) {
      run_task_on(join(sim::worker_config(2)));
      const auto& there = state.workers();
      if (there.size() <= 20) continue;
      leave(std::next(there.begin(), static_cast<int>(random.below(there.size())))->first);
    }
    while (!state.workers().empty()) leave(state.workers().rbegin()->first);
  }

  [[nodiscard]] pb::Panorama look(const State& at, Duration span) const {
    pb::Survey request;
    request.set_with_timeline(true);
    request.set_span(span.count());
    return survey(at, now, request, [](WorkerId /*worker*/) { return true; }).value();
  }

  State state;
  WallTime now = kFirstJoin;
};

TEST_F(Turnover, EachConfigComesBackWhole) {
  Random random{1};
  std::vector<pb::WorkerConfig> configs{{}};
  while (configs.size() < 50) {
    pb::WorkerConfig& config = configs.emplace_back(sim::random_worker(random));
    if (configs.size() % 2 == 0) config.add_cards()->set_memory(configs.size() % 3);
    config.set_hostname(fmt::format("node{}", configs.size()));
    config.set_manager_job(fmt::format("{}.pbs", configs.size() / 2));
    ASSERT_TRUE(config.MergeFromString("\xf8\x07\x01"));  // As from a newer worker.
  }
  for (const pb::WorkerConfig& config : configs) leave(join(config));
  EXPECT_TRUE(state.workers().empty());
  ASSERT_EQ(state.stints().size(), configs.size());
  for (const Stint* worker : state.stints()) {
    EXPECT_EQ(state.config_of(*worker).SerializeAsString(),
              configs.at(raw(worker->id) - 1).SerializeAsString());
  }
}

TEST_F(Turnover, TheyAreListedAmongThoseThatAreThere) {
  for (int count = 0; count < 5; ++count) join(sim::worker_config(1));
  for (const std::uint32_t id : {4, 1, 3}) leave(WorkerId{id});
  for (std::uint32_t id = 1; id <= 5; ++id) {
    EXPECT_EQ(state.stints().at(id - 1)->id, WorkerId{id});
    EXPECT_EQ(state.first_stint_from(WorkerId{id}), state.stints().at(id - 1));
  }
  EXPECT_EQ(state.first_stint_from(WorkerId{6}), nullptr);
}

TEST_F(Turnover, NoDashboardMissesTheTimelinesThatAreShed) {
  come_and_go(3 * limits::kListedLanes);
  const State whole = sim::replay(sim::snapshot_of(state));
  state.shed_timelines();
  for (const Duration span : {1min, 5min, 60min}) {
    EXPECT_EQ(look(state, span).SerializeAsString(), look(whole, span).SerializeAsString());
  }
  const auto timelines_in = [](const State& each) {
    return std::ranges::count_if(each.stints(), [&](const Stint* worker) {
      return !each.timeline_of(*worker).saved().whole().empty();
    });
  };
  EXPECT_EQ(timelines_in(state), limits::kListedLanes);
  EXPECT_EQ(timelines_in(whole), 3 * limits::kListedLanes);
}

TEST_F(Turnover, AReportAccountsForThemAll) {
  come_and_go(3 * limits::kListedLanes);
  const pb::Panorama report =
      survey_for_report(sim::replay(sim::snapshot_of(state)), now, {kFirstJoin, now});
  ASSERT_EQ(report.accounts_size(), 1);
  EXPECT_NEAR(report.accounts(0).used_seconds(), 3 * limits::kListedLanes, 0.01);
}

}  // namespace
}  // namespace towline::core
