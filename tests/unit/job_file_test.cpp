#include "app/cli/input/job_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "app/cli/input/toml_pieces.hpp"
#include "base/limits.hpp"
#include "unit/property.hpp"

namespace towline::app {
namespace {

using namespace std::string_literals;
using Ids = std::set<std::uint32_t>;
using DepsById = std::map<std::uint32_t, Ids>;

std::vector<pb::GraphTask> tasks_of(const core::Graph& graph) {
  std::vector<pb::GraphTask> tasks;
  EXPECT_TRUE(graph.for_each_part([&](const pb::Part& part) {
    EXPECT_LE(part.tasks_size(), limits::kPartTasks);
    tasks.insert(tasks.end(), part.tasks().begin(), part.tasks().end());
    return Result<>{};
  }));
  return tasks;
}

bool can_be_ordered(DepsById left) {
  const auto is_ready = [&](const auto& task) {
    return std::ranges::none_of(task.second, [&](std::uint32_t id) { return left.contains(id); });
  };
  while (std::erase_if(left, is_ready) > 0) {
  }
  return left.empty();
}

TEST(JobFiles, GiveTheirGraphUnlessItHasACycle) {
  for_all([] {
    const Ids ids = *rc::gen::nonEmpty(rc::gen::resize(8, rc::gen::arbitrary<Ids>()));
    DepsById written;
    std::string text;
    for (const std::uint32_t id : ids) {
      std::vector<std::uint32_t> deps;
      while (*rc::gen::element(true, false, false)) deps.push_back(*rc::gen::elementOf(ids));
      written[id] = {deps.begin(), deps.end()};
      const std::string table =
          fmt::format("[[task]]\ncommand = ['x']\nid = {}\ndeps = {}\n", id, deps);
      text.insert(*rc::gen::element(std::size_t{0}, text.size()), table);
    }
    const auto job = parse_job_file(text, "file");
    RC_ASSERT(job.has_value() == can_be_ordered(written));
    if (!job) return;
    const std::vector<pb::GraphTask> tasks = tasks_of(job->graph);
    DepsById read;
    for (const pb::GraphTask& task : tasks) {
      Ids& deps = read[task.id()];
      for (const std::uint32_t position : task.deps()) deps.insert(tasks.at(position).id());
    }
    RC_ASSERT(read == written && std::ranges::is_sorted(tasks, {}, &pb::GraphTask::id));
  });
}

TEST(JobFiles, AreCutAtEveryTaskAndNeverInAString) {
  for_all([] {
    const auto header = rc::gen::element("[[task]]\n"s, "  [[ task ]] # it's\r\n"s);
    const auto value = rc::gen::element(
        "'''\n[[task]]\n'''"s, "\"\"\"\\\"\"\"\n[[task]]\n\"\"\"\"\""s, "'\\'"s, R"("\"#'")"s,
        "'' # \"\"\""s, "\"\"\"\\\n[[task]]\\\\\"\"\""s, "''\n[[task.request]]\nn_nodes = 1"s);
    const auto count = *rc::gen::inRange<std::size_t>(1, 20);
    std::string text;
    for (std::size_t task = 0; task < count; ++task) {
      text += *header + "command = ['x']\nstdin = " + *value + "\n";
    }
    const std::vector<TomlPiece> pieces = cut_at_tasks(text, "file", 1).value();
    RC_ASSERT(pieces.size() == count);
    for (const TomlPiece& piece : pieces) {
      RC_ASSERT(tasks_of(parse_job_file(piece.text, "file").value().graph).size() == 1U);
      RC_ASSERT(
          std::cmp_equal(piece.lines_before, std::count(text.c_str(), piece.text.data(), '\n')));
    }
  });
}

TEST(JobFiles, RoundFloatsUpFromSinglePrecision) {
  for (const auto& [number, amount] : {std::pair{"0.1", 1000U}, {"1.1", 11'001U}, {"1e-9", 1U}}) {
    const auto job = parse_job_file(
        fmt::format("[array]\nids = '1'\ncommand = ['x']\nrequest = [{{resources.a = {}}}]",
                    number),
        "file");
    EXPECT_EQ(job.value().spec.task().variants(0).needs(0).amount(), amount) << number;
  }
}

TEST(Graphs, MayBeLongChains) {
  constexpr std::uint32_t kLength = 200'000;
  core::Graph graph;
  for (std::uint32_t id = 1; id < kLength; ++id) ASSERT_TRUE(graph.add({}, {.deps = {id + 1}}));
  core::Graph ring = graph;
  ASSERT_TRUE(graph.add({}, {}) && ring.add({}, {.deps = {1}}));
  ASSERT_TRUE(graph.link());
  EXPECT_EQ(tasks_of(graph).back().id(), kLength);
  EXPECT_TRUE(ring.link().error().message.ends_with("9 -> 10 -> ... -> 1"));
}

}  // namespace
}  // namespace towline::app
