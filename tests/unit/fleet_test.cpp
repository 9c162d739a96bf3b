// What the fleet asks for, and how it reads and writes the managers' formats.
#include <gtest/gtest.h>

#include "app/cli/input/shell_words.hpp"
#include "base/text.hpp"
#include "core/fleet/plan.hpp"
#include "core/fleet/spec.hpp"
#include "core/model/resources.hpp"
#include "host/batch/pbs.hpp"
#include "host/batch/slurm.hpp"
#include "sim/cluster.hpp"
#include "unit/property.hpp"

namespace towline::core {
namespace {

class FleetPlan : public testing::Test {
 protected:
  using Reason = QueuePlan::Reason;

  // With no cpus, its nodes are unknown.
  void add_queue(std::uint32_t cpus, std::uint32_t backlog, std::uint32_t nodes,
                 std::uint32_t cap = 0, double min_utilization = 0) {
    pb::Fact fact;
    pb::Queue& queue = *fact.mutable_queue();
    queue.set_id(raw(state.queues().last_id()) + 1);
    *queue.mutable_spec() = sim::add_queue(backlog, nodes, cap, 1h, 1min).fleet().spec();
    queue.mutable_spec()->set_min_utilization(min_utilization);
    if (cpus > 0) *queue.mutable_seen() = hardware_of(sim::worker_config(cpus));
    state.apply(fact);
  }

  void submit(std::uint32_t tasks, const pb::Variant& variant) {
    pb::Fact fact;
    fact.mutable_submitted()->set_job(raw(state.last_job()) + 1);
    pb::JobSpec& spec = *fact.mutable_submitted()->mutable_spec() = sim::array_job(tasks, 1s);
    set_variants(*spec.mutable_task(), {variant});
    state.apply(fact);
  }

  static pb::Variant cpus(Amount count, Duration time = {}) {
    pb::Variant variant = make_variant({make_need(kCpus, count * kUnit)});
    variant.set_min_time(time.count());
    return variant;
  }

  static pb::Variant nodes(std::uint32_t count) {
    pb::Variant variant = make_variant({});
    variant.set_nodes(count);
    return variant;
  }

  void add_allocation(QueueId queue, std::uint32_t size) {
    pb::Fact fact;
    pb::Allocation& allocation = *fact.mutable_allocation();
    allocation.set_queue(raw(queue));
    allocation.set_number(state.queues().all().at(queue).queue.last_number() + 1);
    allocation.set_nodes(size);
    allocation.set_life(Duration{1h}.count());
    state.apply(fact);
  }

  QueuePlan plan(std::uint32_t queue = 1) {
    std::vector<Supply> supplies;
    for (const auto& [id, record] : state.queues().all()) {
      supplies.push_back({&record, {}, true});
      for (const auto& [number, each] : record.open) {
        supplies.back().arrivals.push_back({&each, each.nodes()});
      }
    }
    return plan_fleet({}, state, supplies).at(QueueId{queue});
  }

  // The sizes of all that it asks for, while none starts.
  std::vector<std::uint32_t> launches(std::uint32_t queue = 1) {
    std::vector<std::uint32_t> sizes;
    while (const std::uint32_t size = plan(queue).nodes) {
      add_allocation(QueueId{queue}, sizes.emplace_back(size));
    }
    return sizes;
  }

  using Sizes = std::vector<std::uint32_t>;
  State state;
};

TEST_F(FleetPlan, AsksForFullAllocationsAndThenTheRemainder) {
  add_queue(4, 10, 3);
  submit(26, cpus(1));
  EXPECT_EQ(launches(), (Sizes{3, 3, 1}));
  EXPECT_EQ(plan().reason, Reason::taken);
  EXPECT_TRUE(plan().surplus.empty());
}

TEST_F(FleetPlan, AsksForOneWorkerWhileItsNodesAreUnknown) {
  add_queue(0, 10, 3);
  submit(1000, cpus(8));
  EXPECT_EQ(launches(), (Sizes{1}));
}

TEST_F(FleetPlan, KeepsToItsLimitsAndLeavesTheRestToTheNextQueue) {
  add_queue(1, 2, 2);
  add_queue(1, 9, 2, 3);
  add_queue(1, 9, 9);
  submit(10, cpus(1));
  EXPECT_EQ(launches(3), (Sizes{3}));
  EXPECT_EQ(launches(2), (Sizes{2, 1}));
  EXPECT_EQ(launches(1), (Sizes{2, 2}));
  submit(1, cpus(1));
  EXPECT_EQ(plan(1).reason, Reason::backlog_full);
  EXPECT_EQ(plan(2).reason, Reason::at_cap);
}

TEST_F(FleetPlan, GivesEachMultiNodeTaskAnAllocationOfItsSize) {
  add_queue(4, 10, 4);
  submit(1, cpus(1));
  submit(2, nodes(2));
  submit(1, nodes(3));
  submit(1, nodes(5));
  EXPECT_EQ(launches(), (Sizes{3, 2, 2, 1}));
}

TEST_F(FleetPlan, NeverShrinksAMultiNodeAllocationToFitTheCap) {
  add_queue(4, 10, 3, 4);
  submit(2, nodes(3));
  submit(100, cpus(1));
  EXPECT_EQ(launches(), (Sizes{3}));
  EXPECT_EQ(plan().reason, Reason::at_cap);
}

TEST_F(FleetPlan, AsksNothingForTasksThatWouldNotFit) {
  add_queue(4, 1, 1);
  submit(1, cpus(5));
  submit(1, make_variant({make_need("gpus", kUnit)}));
  submit(1, cpus(1, 1h));  // The worker would have a little less left.
  EXPECT_EQ(plan().reason, Reason::no_fit);
  submit(1, cpus(1, 59min));
  EXPECT_EQ(launches(), (Sizes{1}));
}

TEST_F(FleetPlan, WaitsForEnoughTasksToUseAWorker) {
  add_queue(4, 9, 1, 0, 0.75);
  submit(6, cpus(1));
  EXPECT_EQ(launches(), (Sizes{1}));
  EXPECT_EQ(plan().reason, Reason::underused);
  submit(1, cpus(1));
  EXPECT_EQ(launches(), (Sizes{1}));
}

TEST_F(FleetPlan, TheYoungestAllocationsAreTheSurplus) {
  add_queue(4, 2, 1);
  for (int each = 0; each < 3; ++each) add_allocation(QueueId{1}, 1);
  submit(4, cpus(1));
  EXPECT_EQ(plan().surplus, (std::set<std::uint32_t>{2}));
  EXPECT_EQ(plan().excess, (std::set<std::uint32_t>{3}));  // It is over the backlog.
  submit(100, cpus(1));
  EXPECT_EQ(plan().surplus, std::set<std::uint32_t>{});
}

TEST(BatchFormats, EverySlurmStateHasItsStanding) {
  using enum Standing;
  const std::vector<std::pair<Standing, std::string_view>> standings{
      {waiting, "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD POWER_UP_NODE"},
      {stuck, "SPECIAL_EXIT RESV_DEL_HOLD"},
      {running, "RUNNING COMPLETING SUSPENDED STOPPED RESIZING SIGNALING STAGE_OUT"},
      {completed, "COMPLETED"},
      {expired, "TIMEOUT"},
      {preempted, "PREEMPTED"},
      {canceled, "CANCELLED"},
      {failed, "FAILED NODE_FAIL OUT_OF_MEMORY BOOT_FAIL DEADLINE"},
      {unknown, "REVOKED NOT_YET_INVENTED"}};
  for (const auto& [standing, states] : standings) {
    for (const std::string_view state : split(states, ' ')) {
      EXPECT_EQ(host::parse_squeue(fmt::format("7\x1f{}\x1fNone\n", state)).value().at(0).standing,
                standing)
          << state;
      EXPECT_EQ(host::parse_scontrol_job(fmt::format("JobId=7\n JobState={}", state), "7")
                    .value()
                    .standing,
                standing);
    }
  }
  const auto pending = [](std::string_view reason) {
    return host::parse_squeue(fmt::format("7\x1fPENDING\x1f{}\n", reason)).value().at(0).standing;
  };
  EXPECT_EQ(pending("JobHeldAdmin"), waiting);
  EXPECT_EQ(pending("launch failed requeued held"), stuck);
  EXPECT_FALSE(host::parse_squeue("JOBID PARTITION NAME\n"));
  EXPECT_TRUE(host::parse_squeue("CLUSTER: other\n").value().empty());
}

TEST(BatchFormats, EveryPbsStateHasItsStanding) {
  using enum Standing;
  const std::vector<std::pair<std::string_view, Standing>> standings{
      {R"("Q")", waiting},
      {R"("W")", waiting},
      {R"("T")", waiting},
      {R"("H", "Hold_Types": "u")", waiting},
      {R"("H", "Hold_Types": "s")", waiting},
      {R"("H", "comment": "job held, too many failed attempts to run")", stuck},
      {R"("R")", running},
      {R"("E")", running},
      {R"("S")", running},
      {R"("U")", running},
      {R"("M")", unknown},
      {R"("F", "Exit_status": 0)", completed},
      {R"("F", "Exit_status": -29)", expired},
      {R"("F", "Exit_status": 271)", canceled},
      {R"("F")", canceled},
      {R"("F", "Exit_status": 1)", failed},
      {R"("F", "Exit_status": -27)", failed}};
  for (const auto& [fields, standing] : standings) {
    const std::string reply = fmt::format(R"({{"Jobs": {{"7.a": {{"job_state": {}}}}}}})", fields);
    EXPECT_EQ(host::parse_qstat(reply).value().at(0).standing, standing) << fields;
  }
}

TEST(BatchFormats, QstatIsReadThoughAVariableBreaksItsJson) {
  const auto jobs = host::parse_qstat(R"({
    "Jobs":{
        "7.a":{
            "Variable_List":{
                "PS1":"\u@\h "$ ",
                "TOWLINE_ALLOCATION":"towline-1"
            },
            "job_state":"R"
        }
    }
})");
  EXPECT_EQ(jobs.value().at(0).mark, "towline-1");
  EXPECT_EQ(jobs.value().at(0).standing, Standing::running);
}

TEST(BatchFormats, FindsTheClusterAmongSlurmsArguments) {
  for (const std::string_view args : {"-M b", "-Mb", "-p x --clusters=b", "--cluster b -A y"}) {
    pb::QueueSpec spec;
    for (const std::string_view word : split(args, ' ')) spec.add_manager_args(std::string{word});
    EXPECT_EQ(slurm_clusters(spec), "b") << args;
  }
}

TEST(BatchFormats, AQuotedWordIsReadBackWhole) {
  for_all([](const std::string& word) {
    RC_ASSERT(app::parse_shell_words("x " + quoted_for_shell(word)).value().at(1) == word);
  });
}

}  // namespace
}  // namespace towline::core
