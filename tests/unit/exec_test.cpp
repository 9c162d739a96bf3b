#include <gtest/gtest.h>

#include <array>

#include "core/exec/command.hpp"
#include "core/exec/mpirun.hpp"
#include "core/model/messages.hpp"
#include "core/worker/environment.hpp"
#include "core/worker/guest.hpp"

namespace towline::core {
namespace {

constexpr std::array<char*, 1> kNoVariables{};

TEST(Exec, OnlyPathsIntoTheTasksOwnDirectoryMove) {
  Command command;
  command.set_task_dir("/t1-0-1");
  command.add_args("/t1-0-1/a /t1-0-10/b /t1-0-1");
  EXPECT_EQ(localize(command, {}, "/t1-0-1-node", kNoVariables.data()).args(0),
            "/t1-0-1-node/a /t1-0-10/b /t1-0-1-node");
}

TEST(Exec, ATaskSubmittedFromATaskGetsItsOwnLauncher) {
  pb::Launch launch;
  launch.set_is_local(true);
  launch.set_submitter_env(mpirun_defaults("/outer"));
  launch.set_mpirun_env(mpirun_defaults("/inner"));
  std::string all;
  for (const char* variable : merge_environment({}, launch)) {
    if (variable != nullptr) all += variable;
  }
  EXPECT_FALSE(all.contains("/outer")) << all;
  EXPECT_TRUE(all.contains("HYDRA_LAUNCHER_EXEC=/inner/")) << all;
}

TEST(Exec, AnAgentThatKeepsFailingIsReportedWithItsComplaint) {
  Guest guest;
  guest.on_host({}, {}, {});
  for (const Duration at : {0s, 1s, 2s}) {
    EXPECT_TRUE(guest.take_news().empty());
    ASSERT_TRUE(guest.settle(Instant{at}).start);
    guest.on_output(pb::Piece::ERR, "no port\n");
    guest.on_exit(Instant{at}, make_outcome(pb::Outcome::EXITED, 1));
  }
  EXPECT_EQ(guest.take_news().at(0).hosting().trouble(), "no port");
  EXPECT_FALSE(guest.next_deadline());
}

}  // namespace
}  // namespace towline::core
