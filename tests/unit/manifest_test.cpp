// What keeps paths in their folders, whether a user wrote them or a worker sent them.
#include "core/files/manifest.hpp"

#include <gtest/gtest.h>

#include "core/files/depot.hpp"

namespace towline::core {
namespace {

struct Listed {
  std::string path;
  pb::FileEntry::Kind kind = pb::FileEntry::REGULAR;
  std::string link_to;
  std::uint32_t root = 0;
  std::uint64_t size = 0;
};

pb::Manifest folder_with(const std::vector<Listed>& entries) {
  pb::Manifest manifest;
  manifest.add_entries()->set_kind(pb::FileEntry::FOLDER);
  for (const Listed& each : entries) {
    pb::FileEntry& entry = *manifest.add_entries();
    entry.set_root(each.root);
    entry.set_path(each.path);
    entry.set_kind(each.kind);
    entry.set_link_to(each.link_to);
    entry.set_size(each.size);
  }
  return manifest;
}

TEST(Manifests, HoldOnlyWhatStaysBelowItsRoot) {
  constexpr auto kFolder = pb::FileEntry::FOLDER;
  constexpr auto kLink = pb::FileEntry::LINK;
  EXPECT_TRUE(check_manifest(
      folder_with({{"a", kFolder}, {"a/b"}, {"a/up", kLink, "../c"}, {"c", kLink, "./a/b"}}), 1));
  const std::vector<std::vector<Listed>> unsound{
      {{"../x"}},
      {{"/etc/x"}},
      {{"a", kFolder}, {"a/..", kFolder}},
      {{std::string{"a\0b", 3}}},
      {{"unlisted/x"}},
      {{"x"}, {"x"}},
      {{.path = "", .root = 1}},
      {{"l", kLink, "/etc"}},
      {{"l", kLink, ".."}},
      {{"l", kLink, "."}, {"l/x"}},
      {{"a", kFolder}, {"a/up", kLink, ".."}, {"a/out", kLink, "up/.."}},
      {{std::string{kPartPrefix} + "1"}},
      {{.path = "huge", .size = UINT64_MAX}}};
  for (const auto& entries : unsound) {
    EXPECT_FALSE(check_manifest(folder_with(entries), 1)) << entries.back().path;
  }
}

TEST(Manifests, AreCutIntoSlicesAcrossFiles) {
  const Layout layout{folder_with({{.path = "a", .size = 3}, {"empty"}, {.path = "b", .size = 5}})};
  std::string described;
  for (const Slice& slice : layout.slices({"/r"}, 2, 100)) {
    described += fmt::format("{}/{} {}+{};", slice.root, slice.path, slice.offset, slice.size);
  }
  EXPECT_EQ(described, "/r/a 2+1;/r/b 0+5;");
}

TEST(FilePlans, RefuseAnEntryThatLeadsOutOfTheSubmitDirectory) {
  pb::TaskSpec spec;
  spec.set_submit_dir("/home/me");
  spec.add_inputs("%{ENTRY}");
  for (const char* entry : {"a/./b", "/home/me/a//b/"}) {
    EXPECT_EQ(plan_files(spec, {}, entry, "").value().inputs.at(0).local, "work/a/b");
  }
  for (const char* entry : {"", "../me/a", "a/../b", "/home/mew/a", "/home/me/../you"}) {
    EXPECT_FALSE(plan_files(spec, {}, entry, "")) << entry;
  }
}

// Worker 1 holds task 0 of job 1, which has one input and one output.
State state_with_a_task() {
  std::vector<pb::Fact> facts(3);
  facts[0].mutable_joined()->set_worker(1);
  facts[1].mutable_submitted()->set_job(1);
  pb::JobSpec& job = *facts[1].mutable_submitted()->mutable_spec();
  job.add_ids()->set_step(1);
  job.mutable_task()->add_args("true");
  job.mutable_task()->set_submit_dir("/home/me");
  job.mutable_task()->add_inputs("data");
  job.mutable_task()->add_outputs("results");
  facts[2].mutable_assigned()->set_worker(1);
  facts[2].mutable_assigned()->set_job(1);
  facts[2].mutable_assigned()->add_tasks(0);
  State state;
  for (const pb::Fact& fact : facts) state.apply(fact);
  return state;
}

TEST(Depots, TouchOnlyTheFilesOfAWorkersOwnTasks) {
  const State state = state_with_a_task();
  const auto refusal_of = [&](std::uint32_t worker, pb::FilesFromWorker message) {
    Depot depot{state, 100};
    message.mutable_attempt()->set_job(1);
    depot.on_message(WorkerId{worker}, std::move(message));
    const Depot::Effects effects = depot.settle({}, 1);
    return effects.send.empty() ? std::nullopt
                                : std::optional{effects.send[0].second.trouble().kind()};
  };
  pb::FilesFromWorker message;
  message.mutable_read()->set_path("a/b");
  EXPECT_EQ(refusal_of(1, message), std::nullopt);
  EXPECT_EQ(refusal_of(2, message), pb::FileTrouble::UNWANTED);
  message.mutable_read()->set_path("../secret");
  EXPECT_EQ(refusal_of(1, message), pb::FileTrouble::LASTING);

  *message.mutable_offer() = folder_with({{"a"}});
  EXPECT_EQ(refusal_of(1, message), std::nullopt);
  EXPECT_EQ(refusal_of(2, message), pb::FileTrouble::UNWANTED);
  *message.mutable_offer() = folder_with({{"../a"}});
  EXPECT_EQ(refusal_of(1, message), pb::FileTrouble::LASTING);
}

}  // namespace
}  // namespace towline::core
