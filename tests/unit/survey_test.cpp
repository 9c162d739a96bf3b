// What the dashboards are drawn from, and how a terminal gets it.
#include <numeric>

#include "app/dashboard/layout.hpp"
#include "app/dashboard/screen.hpp"
#include "app/http/head.hpp"
#include "base/text.hpp"
#include "core/survey/chronicle.hpp"
#include "core/survey/forecast.hpp"
#include "unit/property.hpp"

namespace towline {
namespace {

constexpr WallTime kDawn{std::chrono::seconds{1U << 30U}};
constexpr auto kOneCpu = static_cast<std::int64_t>(kUnit);

void add_task(core::Activity& activity, core::Period task) {
  activity.add(task.from, {.change = kOneCpu});
  activity.add(task.to, {.change = -kOneCpu, .finished = 1});
}

TEST(Activity, KeepsEveryCpuSecondInBoundedRoomAndAnyOrder) {
  for_all([](const std::vector<std::pair<std::uint16_t, std::uint16_t>>& tasks) {
    core::Activity activity{8};
    double seconds = 0;
    for (const auto& [start, length] : tasks) {
      add_task(activity, {kDawn + (start * 100ms), kDawn + ((start + length) * 100ms)});
      seconds += length / 10.0;
    }
    const core::Period life{kDawn, kDawn + (1U << 14U) * 1s};
    const core::Axis axis = core::Axis::over(life, 64);
    const pb::Plot plot = activity.plot(axis, life);
    const double area =
        std::reduce(plot.cpus().begin(), plot.cpus().end(), 0.0) * to_seconds(axis.step);
    const double finished = std::reduce(plot.finished().begin(), plot.finished().end(), 0.0);
    RC_ASSERT(activity.saved().whole_size() <= 8);
    RC_ASSERT(std::abs(area - seconds) <= 1e-3 * (seconds + 1));
    RC_ASSERT(std::abs(finished - static_cast<double>(tasks.size())) < 1e-2);
  });
}

TEST(Activity, ShowsTheLastHourFinelyAfterAMonth) {
  core::Activity activity{128};
  const WallTime now = kDawn + (720 * 1h);
  for (WallTime time = kDawn; time < now - 2h; time += 1h) add_task(activity, {time, time + 1h});
  activity.add(now - 10min, {.change = 3 * kOneCpu});
  const pb::Plot plot = activity.plot(core::Axis::over({now - 1h, now}, 180), {kDawn, now});
  EXPECT_EQ(std::ranges::count(plot.cpus(), 3.0F), 10min / 32s);
  EXPECT_GT(std::ranges::count(plot.cpus(), 0.0F), 49min / 32s);
}

// Runs waves of tasks, and starts the next.
class Forecast : public testing::Test {
 protected:
  void run(int waves, int width, Duration each) {
    for (int wave = 0; wave < waves; ++wave) {
      forecast.on_start(now, true);
      now += each;
      for (int task = 0; task < width; ++task) forecast.on_end(now, each);
    }
    forecast.on_start(now, true);
  }

  std::optional<Duration> left(Duration later, std::uint64_t waiting, std::uint64_t running) {
    core::Forecast restored;
    restored.restore(forecast.saved());
    return restored.outlook(now + later, waiting, running)
        .value_or(core::Forecast::Outlook{})
        .time_left;
  }

  core::Forecast forecast;
  WallTime now = kDawn;
};

TEST_F(Forecast, FollowsTheLatestPace) {
  EXPECT_FALSE(left(0s, 100, 1));
  for (const Duration each : {Duration{1s}, Duration{2s}}) {
    run(100, 1, each);
    EXPECT_EQ(left(0s, 99, 1), 100 * each);
  }
  EXPECT_FALSE(left(5s, 0, 1));
}

TEST_F(Forecast, TheLastTaskTakesAsLongAsAWave) {
  run(1, 8, 20s);
  EXPECT_EQ(left(1s, 0, 1), 19s);
}

TEST_F(Forecast, QuickTasksSayNothingOfSlowOnes) {
  run(1, 1, 1ms);
  EXPECT_FALSE(left(0s, 1000, 4));
  run(500, 4, 10ms);
  EXPECT_FALSE(left(10s, 1000, 4));
  run(1, 4, 512s);
  EXPECT_EQ(left(0s, 996, 4), 250 * 512s);
}

TEST(Tenures, JoinTheTasksOfAnArrayAndForgetTheOldest) {
  const core::Tenures::Key card{"box", "gpu0"};
  core::Tenures tenures;
  const auto hold = [&](std::uint32_t job, WallTime from) {
    pb::Tenure holder;
    holder.set_job(job);
    holder.set_worker(1);
    tenures.set(card, WorkerId{1}, {holder}, from);
    tenures.set(card, WorkerId{1}, {}, from + 9s);
  };
  for (int task = 0; task < 10; ++task) hold(1, kDawn + (task * 10s));
  const auto& known = tenures.cards().at(card).tenures();
  ASSERT_EQ(known.size(), 1);
  EXPECT_EQ(Duration{known[0].until() - known[0].since()}, 99s);
  for (std::uint32_t job = 2; job <= limits::kTenuresPerCard + 1; ++job) {
    hold(job, kDawn + (job * 1h));
  }
  EXPECT_EQ(known.size(), limits::kTenuresPerCard);
  EXPECT_EQ(known[0].job(), 2);
}

TEST(Layout, NoTextDrivesTheTerminalOrPassesItsEdge) {
  using Fit = app::Column::Fit;
  for_all([](const std::string& text, bool has_unicode) {
    const std::string name = text + "\xe6\xbc\xa2" + text;
    app::Sheet sheet{
        name,
        {{"A", Fit::right}, {"B", Fit::clipped}, {"C", Fit::wrapped}, {"D", Fit::verbatim, 1}}};
    sheet.rows.push_back({{{name}, {name}, {name}, {name}}});
    app::Body body{{.has_unicode = has_unicode}, *rc::gen::inRange<std::size_t>(1, 100)};
    body.add_sheet(sheet);
    for (const app::BodyLine& line : body.lines) {
      std::string bytes = line.line.bytes(body.width);
      for (const std::string_view ours : {"\x1b[0m", "\x1b[0;1m"}) {
        while (bytes.contains(ours)) bytes.erase(bytes.find(ours), ours.size());
      }
      RC_ASSERT(printable(bytes) == bytes && !bytes.contains('\n'));
      RC_ASSERT(display_width(bytes) <= body.width);
    }
  });
}

TEST(Keys, AnEscapeSequenceMayComeInPieces) {
  using app::Key;
  std::string typed = "q\x1b[A\x1b[1;5Q\x1b\x1b[6";
  EXPECT_EQ(app::take_keys(typed), (std::vector{Key{'q'}, Key::up, Key::escape}));
  EXPECT_EQ(app::take_keys(typed += "~\x1b"), std::vector{Key::page_down});
  EXPECT_EQ(typed, "\x1b");
}

TEST(HttpHead, HasTheQueryAndTheBareHost) {
  const auto head =
      app::parse_http_head("GET /a/b?x=1%402%4&y HTTP/1.1\r\nhOST: [::1]:80\r\n\r\n").value();
  EXPECT_EQ(head.path, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(head.query, (decltype(head.query){{"x", "1@2%4"}, {"y", ""}}));
  EXPECT_EQ(head.host, "::1");
}

}  // namespace
}  // namespace towline
