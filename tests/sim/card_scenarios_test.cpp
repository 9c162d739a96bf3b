// Named lives of leases, each with requests for one card and for two.
#include <gtest/gtest.h>

#include "core/cards/window.hpp"
#include "core/model/resources.hpp"
#include "sim/card_ordeal.hpp"

namespace towline::sim {
namespace {

// The box has as many cards as a request asks for.
class CardScenario : public testing::TestWithParam<std::uint32_t> {
 protected:
  using Class = pb::Terms::Class;
  static constexpr Duration kForEver = 100000h;

  explicit CardScenario(std::uint32_t cards = GetParam()) : box(cluster.add_box(cards)) {
    box.drain_time = 0s;
    cluster.add_worker_on(box);
    cluster.run_for(5s);
  }

  static pb::Terms terms(Class rank, std::uint64_t memory = 0) {
    pb::Terms terms;
    terms.set_count(GetParam());
    terms.set_rank(rank);
    terms.set_memory(memory);
    return terms;
  }

  static pb::Terms named(Class rank, const std::vector<std::string>& names) {
    pb::Terms asked = terms(rank);
    asked.mutable_names()->Add(names.begin(), names.end());
    asked.set_count(static_cast<std::uint32_t>(names.size()));
    return asked;
  }

  // In a zone where it is now noon.
  pb::Terms at_night() {
    pb::Terms asked = terms(pb::Terms::INTERACTIVE);
    *asked.mutable_window() = core::parse_window("23:00-07:00").value();
    const Duration ahead = 12h - (wall().time_since_epoch() % 24h);
    asked.mutable_window()->add_shifts()->set_offset(static_cast<std::int32_t>(ahead / 1s));
    return asked;
  }

  LeaseProcess& ask(const pb::Terms& terms, std::optional<Duration> wait = -1s,
                    bool requeues = false) {
    pb::LeaseRequest request = lease_on(box.name, terms, kForEver);
    if (wait) request.mutable_spec()->set_wait(wait->count());
    request.set_requeues(requeues);
    LeaseProcess& lease = cluster.add_lease(request);
    cluster.run_for(500ms);
    return lease;
  }

  JobId submit(const pb::Terms& terms, std::uint32_t tasks = 1) {
    pb::JobSpec job = array_job(tasks, kForEver);
    *job.mutable_task()->mutable_terms() = terms;
    return submit(job);
  }

  JobId submit(const pb::JobSpec& job) {
    const ClientProcess& client = cluster.add_client({{job}});
    cluster.run_for(500ms);
    return client.job();
  }

  void release(const LeaseProcess& lease, Duration then_wait = 500ms) {
    pb::Request request;
    request.mutable_lease()->set_verb(pb::LeaseRequest::RELEASE);
    request.mutable_lease()->set_lease(raw(lease.id()));
    cluster.server().ask(request);
    cluster.run_for(then_wait);
  }

  [[nodiscard]] bool holds(JobId job) const {
    const GpuBox::User* user = box.user_of(job);
    return user != nullptr && !user->ended_at;
  }
  [[nodiscard]] bool holds(const LeaseProcess& lease) const { return holds(lease.id()); }
  [[nodiscard]] core::TaskRecord task_of(JobId job) const {
    return cluster.referee.durable().jobs().at(job).at({});
  }
  WallTime wall() { return cluster.server().now().wall; }

  Cluster cluster{7};
  GpuBox& box;
};

INSTANTIATE_TEST_SUITE_P(Cards, CardScenario, testing::Values(1U, 2U));

TEST_P(CardScenario, ANightLeaseOutlastsTheUsualWaitAndBlocksNobody) {
  const auto& night = ask(at_night(), std::nullopt);
  const auto& day = ask(terms(pb::Terms::BATCH));
  EXPECT_TRUE(holds(day));
  cluster.run_for(11h - 1min);
  EXPECT_TRUE(holds(day));
  EXPECT_EQ(night.latest.state(), pb::LeaseInfo::WAITING);
  cluster.run_for(1min);
  ASSERT_TRUE(holds(night));
  EXPECT_EQ(box.user_of(night.id())->cards.size(), GetParam());
}

TEST_P(CardScenario, AnExplicitWaitHoldsInSpiteOfAWindow) {
  const auto& night = ask(at_night(), 5min);
  cluster.run_for(5min - 1s);
  EXPECT_FALSE(night.is_done());
  cluster.run_for(1s);
  EXPECT_TRUE(night.latest.why().contains("within 5m, because its window 23:00-07:00"))
      << night.latest.why();
}

TEST_P(CardScenario, WithoutEitherALeaseWaitsTwoMinutesAndATaskForEver) {
  ask(terms(pb::Terms::INTERACTIVE));
  const JobId job = submit(terms(pb::Terms::BATCH));
  const auto& second = ask(terms(pb::Terms::INTERACTIVE), std::nullopt);
  cluster.run_for(119s);
  EXPECT_FALSE(second.is_done());
  cluster.run_for(1s);
  EXPECT_TRUE(second.latest.why().contains("within 2m, because gpu0 is used by lease 1"));
  cluster.run_for(10min);
  EXPECT_EQ(task_of(job).state, pb::WAITING);
}

TEST_P(CardScenario, TheCountdownAllowsForAnHourThatIsSkipped) {
  pb::Terms asked = at_night();
  pb::Window& window = *asked.mutable_window();
  window.set_opens(2 * 60);
  window.set_closes((2 * 60) + 30);
  pb::Window::Shift& summer = *window.add_shifts();
  summer.set_at((wall() + 14h).time_since_epoch() / 1s);
  summer.set_offset(window.shifts(0).offset() + 3600);
  const auto& lease = ask(asked);
  EXPECT_EQ(
      std::chrono::round<std::chrono::minutes>(from_unix_ns(lease.latest.opens_at()) - wall()),
      14h + 23h);
}

TEST_P(CardScenario, AClosingWindowDrainsOnceKillsAndRequeues) {
  for (const Duration drain_time : {Duration{1s}, Duration{1h}}) {
    box.drain_time = drain_time;  // It exits with 0 in time, or not at all.
    pb::Terms asked = terms(pb::Terms::BATCH);
    *asked.mutable_window() = window_after(wall(), 3, 1);
    const JobId job = submit(asked);
    cluster.run_until([&] { return task_of(job).instance == 1; }, 2min);
    const GpuBox::User& user = *box.user_of(job);
    EXPECT_EQ(*user.ended_at - *user.drained_at, std::min<Duration>(drain_time, 30s));
    EXPECT_EQ(task_of(job).state, pb::WAITING);
    EXPECT_EQ(task_of(job).crashes, 0U);
    cluster.run_until([&] { return holds(job); }, 3min);
    box.drain_time = 0s;
    release(ask(terms(pb::Terms::HOLD)), 0s);
    pb::Request cancel;
    cancel.mutable_cancel()->add_jobs(raw(job));
    cluster.referee.on_cancel_requested(job);
    cluster.server().ask(cancel);
    cluster.run_for(5s);
  }
}

TEST_P(CardScenario, GangsInOppositeOrderGoByAgeAndKeepTheirOwnOrder) {
  const auto& holder = ask(terms(pb::Terms::INTERACTIVE));
  std::vector<std::string> names{"gpu0", "1"};
  names.resize(GetParam());
  const auto& first = ask(named(pb::Terms::INTERACTIVE, {names.rbegin(), names.rend()}));
  const auto& second = ask(named(pb::Terms::INTERACTIVE, names));
  release(holder);
  ASSERT_TRUE(holds(first));
  EXPECT_EQ(box.user_of(first.id())->cards.back(), 0U);
  release(first);
  ASSERT_TRUE(holds(second));
  EXPECT_EQ(box.user_of(second.id())->cards.front(), 0U);
}

TEST_P(CardScenario, NothingIsDrainedUntilTheWholeRequestIsAttainable) {
  pb::Terms pinned = named(pb::Terms::BATCH, {"gpu0"});
  pb::Terms other = named(pb::Terms::BATCH, {fmt::format("gpu{}", GetParam() - 1)});
  pinned.set_is_pinned(true);
  pinned.set_memory(4 * kGiB);
  other.set_memory(4 * kGiB);
  const auto& obstacle = ask(pinned);
  const JobId job = submit(other);
  const auto& urgent = ask(terms(pb::Terms::FOREGROUND));
  cluster.run_for(1min);
  EXPECT_FALSE(box.user_of(job)->drained_at);
  EXPECT_TRUE(urgent.latest.why().contains("lease 1 (batch, pinned)")) << urgent.latest.why();
  release(obstacle);
  EXPECT_TRUE(holds(urgent));
}

TEST_P(CardScenario, ADrainGoesOnWhenItsWaiterLeaves) {
  box.drain_time = 10s;
  const JobId job = submit(terms(pb::Terms::BATCH));
  const auto& first = ask(terms(pb::Terms::FOREGROUND));
  const auto& next = ask(terms(pb::Terms::INTERACTIVE));
  release(first, 5s);
  EXPECT_FALSE(holds(next));
  cluster.run_for(5s);
  EXPECT_EQ(task_of(job).instance, 1U);
  EXPECT_TRUE(holds(next));
}

TEST_P(CardScenario, AGrantAtTheDeadlineHasOneOutcome) {
  std::set<bool> outcomes;
  for (Duration early = -60ms; early <= 60ms; early += 2ms) {
    const auto& holder = ask(terms(pb::Terms::INTERACTIVE), 0s);
    ASSERT_TRUE(holds(holder));
    const auto& waiter = ask(terms(pb::Terms::INTERACTIVE), 1s);
    cluster.run_for(from_unix_ns(waiter.latest.gives_up_at()) - wall() - early);
    release(holder);
    EXPECT_EQ(holds(waiter), waiter.grants == 1);
    EXPECT_NE(holds(waiter), waiter.is_done());
    outcomes.insert(holds(waiter));
    release(waiter);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST_P(CardScenario, MemoryThatIsPromisedIsTakenBeforeItIsAllocated) {
  box.allocation_delay = 1h;
  const auto& first = ask(terms(pb::Terms::INTERACTIVE, 16 * kGiB));
  const auto& small = ask(terms(pb::Terms::INTERACTIVE, 4 * kGiB));
  const auto& second = ask(terms(pb::Terms::INTERACTIVE, 16 * kGiB));
  const auto& latecomer = ask(terms(pb::Terms::INTERACTIVE, 1 * kGiB));
  EXPECT_TRUE(holds(first) && holds(small));
  EXPECT_FALSE(holds(second) || holds(latecomer));
  EXPECT_TRUE(latecomer.latest.why().contains("is kept for lease 3")) << latecomer.latest.why();
}

TEST_P(CardScenario, AHolderIsChargedWhatItUsesAndNotKilled) {
  const auto& greedy = ask(terms(pb::Terms::INTERACTIVE, 4 * kGiB));
  box.user_of(greedy.id())->uses = 10 * kGiB;
  cluster.run_for(2s);
  const auto& large = ask(terms(pb::Terms::INTERACTIVE, 15 * kGiB), 5s);
  cluster.run_for(10s);
  EXPECT_EQ(large.grants, 0U);
  EXPECT_TRUE(holds(ask(terms(pb::Terms::INTERACTIVE, 14 * kGiB))));
  EXPECT_TRUE(holds(greedy));
}

TEST_P(CardScenario, MemoryThatIsLeftBehindIsNamedAndNotGranted) {
  box.linger = 30s;
  const auto& first = ask(terms(pb::Terms::INTERACTIVE));
  const auto& next = ask(terms(pb::Terms::INTERACTIVE));
  release(first, 29s);
  EXPECT_TRUE(next.latest.why().contains("process 100, which lease 1 has left"))
      << next.latest.why();
  cluster.run_until([&] { return holds(next); }, 2s);
  EXPECT_LT(box.user_of(next.id())->started_at - box.user_of(first.id())->gone_at, 100ms);
}

TEST_P(CardScenario, AGrantThatACrashKeptFromTheDiskOutlastsTheLeasesDeadline) {
  cluster.disk.keeps_unsynced_writes = false;
  pb::LeaseRequest request = lease_on(box.name, terms(pb::Terms::INTERACTIVE), kForEver);
  request.mutable_spec()->set_wait(0);
  const LeaseProcess& holder = cluster.add_lease(request);
  cluster.run_until([&] { return box.user_of(JobId{1}) != nullptr; });
  cluster.disk.hung_until = cluster.timeline.now() + 1s;
  cluster.run_until([&] { return holder.grants == 1; });
  cluster.server().kill();
  cluster.workers[0]->freeze(10s);
  cluster.start_server();
  cluster.add_worker_on(box);  // Its word is not that of the lease's worker.
  cluster.run_for(20s);
  EXPECT_TRUE(holds(holder));
}

TEST_P(CardScenario, HoldersWaitersAndCordonsSurviveARestart) {
  const auto& holder = ask(terms(pb::Terms::INTERACTIVE));
  auto& first = ask(terms(pb::Terms::INTERACTIVE));
  const auto& second = ask(terms(pb::Terms::INTERACTIVE));
  pb::Request cordon;
  cordon.mutable_lease()->set_verb(pb::LeaseRequest::CORDON);
  cordon.mutable_lease()->set_host(box.name);
  cordon.mutable_lease()->add_cards("gpu0");
  cluster.server().ask(cordon);
  cluster.run_for(1s);
  cluster.disk.compact();
  cluster.server().kill();
  first.freeze(20s);  // So it is the last to come back.
  cluster.start_server();
  cluster.run_for(5s);
  EXPECT_TRUE(holds(holder));
  release(holder);
  EXPECT_TRUE(second.latest.why().contains("gpu0 is cordoned")) << second.latest.why();
  cordon.mutable_lease()->set_verb(pb::LeaseRequest::UNCORDON);
  cluster.server().ask(cordon);
  cluster.run_for(1s);
  EXPECT_TRUE(holds(first));
}

TEST_P(CardScenario, APollThatFailsOrHangsKeepsHoldersAndPausesGrants) {
  const auto& holder = ask(terms(pb::Terms::INTERACTIVE, 4 * kGiB));
  for (Instant* until : {&box.fails_until, &box.hangs_until}) {
    *until = cluster.timeline.now() + 1min;
    cluster.run_for(10s);
    const auto& next = ask(terms(pb::Terms::INTERACTIVE, 4 * kGiB));
    cluster.run_for(45s);
    EXPECT_TRUE(next.latest.why().contains("unknown state")) << next.latest.why();
    cluster.run_for(10s);
    EXPECT_TRUE(holds(next) && holds(holder));
  }
}

TEST_P(CardScenario, ForeignUseKeepsOutOnlyWhatDoesNotFit) {
  box.set_foreign(0, 10 * kGiB);
  cluster.run_for(2s);
  const auto& whole = ask(terms(pb::Terms::FOREGROUND));
  EXPECT_TRUE(whole.latest.why().contains("foreign process 7")) << whole.latest.why();
  EXPECT_TRUE(holds(ask(terms(pb::Terms::BATCH, 14 * kGiB))));
  box.set_foreign(0, 0);
  cluster.run_for(2s);
  EXPECT_TRUE(holds(whole));
}

TEST_P(CardScenario, OnlyAsManyAreDrainedAsNeedBeAndTheyKeepTheirPlace) {
  const JobId job = submit(terms(pb::Terms::BATCH, 8 * kGiB), 5);
  const auto& urgent = ask(terms(pb::Terms::FOREGROUND, 8 * kGiB));
  EXPECT_TRUE(holds(urgent));
  EXPECT_EQ(std::ranges::count_if(box.users,
                                  [](const auto& each) { return each.drained_at.has_value(); }),
            1);
  release(urgent);
  EXPECT_EQ(box.user_of(job)->attempt.instance, 1U);
}

TEST_P(CardScenario, ALeaseDrainsATaskThatAskedForGpusAsAResource) {
  pb::JobSpec spec = array_job(1, kForEver);
  core::set_variants(*spec.mutable_task(),
                     {core::make_variant({core::make_need(core::kCpus, kUnit),
                                          core::make_need("gpus/nvidia", GetParam() * kUnit)})});
  const JobId job = submit(spec);
  const auto& lease = ask(terms(pb::Terms::INTERACTIVE), -1s, true);
  EXPECT_TRUE(holds(lease));
  const auto& urgent = ask(terms(pb::Terms::FOREGROUND));
  release(urgent);
  EXPECT_EQ(lease.grants, 2U);
  EXPECT_FALSE(holds(job));
  release(lease);
  EXPECT_TRUE(holds(job));
}

TEST_P(CardScenario, TasksWithCardsAreNotStarvedOfCpus) {
  cluster.add_client({{array_job(2000, 20s)}});
  cluster.run_for(5s);
  pb::JobSpec spec = array_job(1, kForEver);
  spec.mutable_task()->set_cpus(3);
  *spec.mutable_task()->mutable_terms() = terms(pb::Terms::BATCH);
  const JobId job = submit(spec);
  cluster.run_until([&] { return holds(job); }, 21s);
}

// With three cards to choose from.
class CardChoices : public CardScenario {
 protected:
  CardChoices() : CardScenario(3) {}

  std::vector<JobId> drained() {
    std::vector<JobId> jobs;
    for (const GpuBox::User& user : box.users) {
      if (user.drained_at) jobs.push_back(user.attempt.job);
    }
    return jobs;
  }
};

INSTANTIATE_TEST_SUITE_P(Cards, CardChoices, testing::Values(1U, 2U));

TEST_P(CardChoices, TheNewestAreDrained) {
  const JobId oldest = submit(named(pb::Terms::BATCH, {"gpu0"}));
  submit(named(pb::Terms::BATCH, {"gpu1"}));
  const JobId newest = submit(named(pb::Terms::BATCH, {"gpu2"}));
  EXPECT_TRUE(holds(ask(terms(pb::Terms::FOREGROUND))));
  EXPECT_EQ(drained().size(), GetParam());
  EXPECT_EQ(drained().back(), newest);
  EXPECT_TRUE(holds(oldest));
}

TEST_P(CardChoices, OneVictimIsEnoughIfItHasAllThatIsNeeded) {
  pb::JobSpec large = array_job(1, kForEver);
  large.mutable_task()->set_cpus(3);
  *large.mutable_task()->mutable_terms() = named(pb::Terms::BATCH, {"gpu1", "gpu2"});
  const JobId victim = submit(large);
  submit(named(pb::Terms::BATCH, {"gpu0"}));
  *large.mutable_task()->mutable_terms() = terms(pb::Terms::FOREGROUND);
  EXPECT_TRUE(holds(submit(large)));
  EXPECT_EQ(drained(), std::vector{victim});
}

TEST_P(CardChoices, ALeaseThatWillNotWaitDrainsNobody) {
  submit(named(pb::Terms::BATCH, {"gpu0", "gpu1", "gpu2"}));
  EXPECT_TRUE(ask(terms(pb::Terms::FOREGROUND), 0s).is_done());
  EXPECT_TRUE(drained().empty());
}

TEST_P(CardChoices, TasksThatWereSentAheadDoNotTakeACardThatIsDrainedFree) {
  pb::JobSpec spec = array_job(100000, 200ms);
  core::set_variants(*spec.mutable_task(),
                     {core::make_variant({core::make_need(core::kCpus, kUnit),
                                          core::make_need("gpus/nvidia", kUnit)})});
  submit(spec);
  EXPECT_TRUE(holds(ask(terms(pb::Terms::FOREGROUND))));
  EXPECT_LE(drained().size(), GetParam());
}

TEST_P(CardChoices, ASecondWorkerDoesNotGiveTheSameCardsOutAgain) {
  cluster.add_worker_on(box);
  const auto& first = ask(named(pb::Terms::INTERACTIVE, {"gpu0", "gpu1", "gpu2"}));
  const auto& second = ask(terms(pb::Terms::INTERACTIVE));
  EXPECT_TRUE(holds(first) && !holds(second));
  cluster.workers.front()->interrupt();
  cluster.run_for(5s);
  EXPECT_TRUE(holds(second));
}

TEST(CardFleet, NoWorkerIsAskedForWhileTheWindowIsShut) {
  Cluster cluster{7};
  cluster.manager.node = worker_config(1);
  cluster.manager.node.set_knows_terms(true);
  cluster.server().ask(add_queue(1, 1, 1, 10min, 2s));
  pb::JobSpec job = array_job(1, 1s);
  *job.mutable_task()->mutable_terms()->mutable_window() =
      window_after(cluster.server().now().wall, 10, 20);
  cluster.add_client({{job}});
  cluster.run_for(9min);
  EXPECT_EQ(cluster.manager.jobs().size(), 0U);
  cluster.run_for(2min);
  EXPECT_TRUE(cluster.clients.front()->is_done());
}

}  // namespace
}  // namespace towline::sim
