#include <zlib.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "core/journal/records.hpp"
#include "core/journal/snapshot.hpp"
#include "core/model/successes.hpp"
#include "sim/cluster.hpp"
#include "unit/property.hpp"

namespace towline::core {
namespace {

// A chain of four, in two parts, whose third task fails.
sim::Submission small_graph() {
  sim::Submission graph{.parts = {{}, {}}};
  graph.spec.set_is_graph(true);
  graph.spec.mutable_task()->set_submit_dir("/");
  for (std::uint32_t position = 0; position < 4; ++position) {
    pb::TaskSpec spec;
    sim::set_program(spec, 1ms, position == 2 ? 1 : 0);
    graph.parts[position / 2].set_graph_size(4);
    pb::GraphTask& task = *graph.parts[position / 2].add_tasks();
    task.set_id(position);
    task.set_spec(spec.SerializeAsString());
    if (position > 0) task.add_deps(position - 1);
  }
  return graph;
}

// Of a run with most kinds of fact in it.
const std::string& sample_journal() {
  static const std::string bytes = [] {
    sim::Cluster cluster{3};
    sim::WorkerProcess& doomed = cluster.add_worker(sim::worker_config(2));
    cluster.add_worker(sim::worker_config(1));
    cluster.add_client({.first = {sim::array_job(12, 1s)}});
    cluster.add_client({.first = {sim::array_job(3, 1ms)}, .forgets = true});
    cluster.add_client({.first = {sim::array_job(500, 10s)}, .cancel_after = 2s});
    pb::JobSpec opening;
    opening.set_opens(true);
    cluster.add_client({.first = {opening}, .additions = {small_graph()}});
    cluster.run_for(100ms);
    doomed.kill();
    cluster.settle();
    return cluster.disk.synced();
  }();
  return bytes;
}

struct Loaded {
  journal::Scan scan;
  std::vector<std::string> facts;
  State state;
};

Loaded load(std::string_view bytes) {
  Loaded loaded;
  loaded.scan = journal::scan(bytes, [&](pb::Fact fact) {
                  loaded.facts.push_back(fact.SerializeAsString());
                  loaded.state.apply(std::move(fact));
                }).value();
  return loaded;
}

void expect_consistent(const State& state) {
  std::uint64_t active = 0;
  for (const auto& [id, job] : state.jobs()) {
    active += job.count(pb::ASSIGNED) + job.count(pb::RUNNING);
    EXPECT_EQ(state.unfinished_jobs().contains(id), job.unfinished() > 0);
  }
  for (const auto& [shape, line] : state.ready().lines()) {
    for (const auto& [key, lot] : line.buckets.begin()->second.lots) {
      for (const std::uint32_t position : lot->ready.lowest(SIZE_MAX)) {
        EXPECT_EQ(state.jobs().at(key.job).at({key.submit, position}).state, pb::WAITING);
      }
    }
  }
  for (const auto& [id, worker] : state.workers()) {
    EXPECT_FALSE(worker.departure);
    for (const auto& [key, holding] : worker.held) {
      active -= state.find_active({key.job, key.task, holding.instance}) ? 1 : 0;
    }
  }
  EXPECT_EQ(active, 0U) << "each active task is held by one worker";
  EXPECT_EQ(sim::snapshot_of(sim::replay(sim::snapshot_of(state))), sim::snapshot_of(state));
}

// A fact for each assigned task, and no columns.
std::vector<pb::Fact> spell_out(const pb::Fact& fact) {
  std::vector<pb::Fact> facts(std::max(fact.assigned().tasks_size(), 1), fact);
  for (int at = 0; at < fact.assigned().tasks_size(); ++at) {
    facts[at].mutable_assigned()->clear_tasks();
    facts[at].mutable_assigned()->add_tasks(fact.assigned().tasks(at));
  }
  if (!fact.has_reported()) return facts;
  pb::Fact::Reported& reported = *facts.front().mutable_reported();
  reported.clear_successes();
  reported.clear_progress();
  for_each_progress(fact.reported(), [&](const auto& each) { *reported.add_progress() = each; });
  return facts;
}

TEST(Journal, GivesTheSameStateWithoutItsShortcuts) {
  State quick;
  State slow;
  int longest_assignment = 0;
  int successes = 0;
  std::ignore = journal::scan(sample_journal(), [&](const pb::Fact& fact) {
    longest_assignment = std::max(longest_assignment, fact.assigned().tasks_size());
    successes += count_of(fact.reported().successes());
    quick.apply(fact);
    for (const pb::Fact& each : spell_out(fact)) slow.apply(each);
    EXPECT_EQ(sim::snapshot_of(quick), sim::snapshot_of(slow));
    EXPECT_EQ(quick.retained_bytes(), slow.retained_bytes());
    EXPECT_EQ(quick.task_counts(), slow.task_counts());
  });
  EXPECT_GT(longest_assignment, 1);
  EXPECT_GT(successes, 1);
}

TEST(Journal, LoadsWhenCutAtAnyByte) {
  const Loaded whole = load(sample_journal());
  ASSERT_GT(whole.facts.size(), 30U);
  std::size_t facts = 0;
  for (std::size_t size = 0; size <= sample_journal().size(); ++size) {
    const Loaded cut = load(std::string_view{sample_journal()}.substr(0, size));
    ASSERT_TRUE(cut.scan.damage.empty()) << size;
    ASSERT_LE(cut.scan.end, size);
    ASSERT_TRUE(std::equal(cut.facts.begin(), cut.facts.end(), whole.facts.begin()));
    if (cut.facts.size() > facts) {
      ASSERT_EQ(cut.scan.end, size);
      ASSERT_EQ(cut.facts.size(), ++facts);
      expect_consistent(cut.state);
    }
  }
  EXPECT_EQ(facts, whole.facts.size());
}

TEST(Journal, ReportsAFlippedBitAndLosesOnlyItsRecord) {
  const std::size_t facts = load(sample_journal()).facts.size();
  for (std::size_t at = 0; at < sample_journal().size(); ++at) {
    std::string bytes = sample_journal();
    bytes[at] = static_cast<char>(static_cast<unsigned char>(bytes[at]) ^ (1U << (at % 8)));
    const Loaded loaded = load(bytes);
    ASSERT_EQ(loaded.scan.damage.size(), 1U) << at;
    ASSERT_EQ(loaded.facts.size(), at < journal::file_header().size() ? facts : facts - 1) << at;
  }
}

TEST(Journal, GivesAConsistentStateAroundAnyRunsOfZeros) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    std::string bytes = sample_journal();
    for (std::uint64_t holes = 1 + random.below(4); holes > 0; --holes) {
      const std::size_t at = random.below(bytes.size());
      std::fill_n(&bytes[at], std::min<std::size_t>(8 + random.below(200), bytes.size() - at),
                  '\0');
    }
    const Loaded loaded = load(bytes);
    RC_ASSERT(loaded.scan.damage.empty() == (bytes == sample_journal()));
    expect_consistent(loaded.state);
  });
}

TEST(Journal, GivesAConsistentStateFromFactsInAnyOrder) {
  std::vector<std::string> facts = load(sample_journal()).facts;
  for (std::string& fact :
       load(sim::snapshot_of(load(sample_journal().substr(0, 1500)).state)).facts) {
    facts.push_back(fact);
  }
  for_all([&](std::uint64_t seed) {
    Random random{seed};
    State state;
    for (std::size_t applied = 0; applied < 3 * facts.size(); ++applied) {
      pb::Fact fact;
      RC_ASSERT(fact.ParseFromString(facts[random.below(facts.size())]));
      state.apply(fact);
    }
    expect_consistent(state);
  });
}

TEST(Journal, ReadsTheSameInPiecesOfAnySize) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    std::string bytes = sample_journal();
    if (random.one_in(2)) bytes[100 + random.below(bytes.size() - 100)] ^= 1;
    journal::Reader reader;
    std::vector<std::string> facts;
    for (std::size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = 1 + random.below(300);
      const auto keep = [&](const pb::Fact& fact) { facts.push_back(fact.SerializeAsString()); };
      RC_ASSERT(reader.add(bytes.substr(at, size), keep).has_value());
    }
    RC_ASSERT(facts == load(bytes).facts);
    RC_ASSERT((reader.damaged_bytes() == 0) == (bytes == sample_journal()));
  });
}

TEST(Journal, RefusesALaterFormat) {
  std::string header = journal::file_header().substr(0, 16);
  put(header, std::uint32_t{1000});
  put(header, static_cast<std::uint32_t>(
                  crc32_z(0, reinterpret_cast<const Bytef*>(header.data()), header.size())));
  EXPECT_TRUE(journal::scan(header, {}).error().message.contains("upgrade"));
}

TEST(Journal, IsCompactedOnlyWhenThatWouldHelp) {
  journal::CompactionPolicy policy{100};
  EXPECT_FALSE(policy.is_due(2000, 1000));
  EXPECT_TRUE(policy.is_due(3000, 1000));
  policy.on_attempted(2900, 1000);
  EXPECT_FALSE(policy.is_due(3000, 1000));
  EXPECT_TRUE(policy.is_due(6000, 1000));
}

}  // namespace
}  // namespace towline::core
