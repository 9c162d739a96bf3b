#include "host/process/lap_board.hpp"

#include <gtest/gtest.h>

#include "base/frames.hpp"

namespace towline::host {
namespace {

class LapBoardTest : public testing::Test {
 protected:
  static std::string follower(std::uint32_t number) {
    return std::to_string(number) + std::string(number % 211, 'x');
  }

  void line_up(std::uint32_t first, std::uint32_t count) {
    core::SprintLineup lineup{.attempts = std::vector<Attempt>(count)};
    for (std::uint32_t at = first; at < first + count; ++at) {
      put_frame(lineup.followers, [&] { lineup.followers += follower(at); });
    }
    worker.line_up(lineup);
  }

  io::Fd file = LapBoard::make_file().value();
  LapBoard worker = LapBoard::map(file).value();
  LapBoard shepherd = LapBoard::map(file).value();
};

TEST_F(LapBoardTest, CarriesTasksAndLapsManyTimesRoundItsRings) {
  constexpr std::uint32_t kAtOnce = core::kMostInSprint - 1;
  for (std::uint32_t first = 0; first < 100 * kAtOnce; first += kAtOnce) {
    line_up(first, kAtOnce);
    for (std::uint32_t at = first; at < first + kAtOnce; ++at) {
      ASSERT_EQ(shepherd.go_on({.peak_kib = at}), follower(at));
    }
    ASSERT_FALSE(shepherd.go_on({}));
    const std::vector<core::Lap> laps = worker.take_laps();
    ASSERT_EQ(laps.size(), kAtOnce);
    for (std::uint32_t at = first; const core::Lap& lap : laps) ASSERT_EQ(lap.peak_kib, at++);
  }
}

TEST_F(LapBoardTest, StartsNothingFromACutUntilItsNextSprint) {
  line_up(1, 2);
  ASSERT_TRUE(shepherd.go_on({}));
  worker.cut();
  EXPECT_FALSE(shepherd.go_on({}));
  EXPECT_EQ(worker.take_laps().size(), 1U);

  worker.wipe();
  line_up(3, 1);
  EXPECT_EQ(shepherd.go_on({}), follower(3));
  EXPECT_EQ(worker.take_laps().size(), 1U);
}

}  // namespace
}  // namespace towline::host
