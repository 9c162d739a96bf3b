#include "host/ec2/spot_watch.hpp"

#include <algorithm>
#include <thread>

#include "host/ec2/metadata.hpp"
#include "io/background.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr Duration kSpotPollInterval = 5s;
constexpr Duration kLongestSpotNotice = 2min;  // A longer one means that our clock is wrong.
constexpr Duration kSpotMargin = 20s;          // To stop the tasks, and to tell the server.

}  // namespace

void watch_for_spot_notice(const io::EventLoop& loop, std::function<void(Instant)> on_notice) {
  const auto watch = [mailbox = loop.mailbox(), on_notice = std::move(on_notice)] {
    for (;; std::this_thread::sleep_for(kSpotPollInterval)) {
      const std::optional<WallTime> end = ask_spot_notice().value_or(std::nullopt);
      if (!end) continue;
      const Now now = io::now();
      const Duration left = std::clamp(*end - now.wall, kSpotMargin, kLongestSpotNotice);
      return mailbox->post(std::bind_front(on_notice, now.instant + left - kSpotMargin));
    }
  };
  if (!io::start_thread(watch)) {
    io::log(Level::warn, "Spot notices will go unheard: cannot start a thread");
  }
}

}  // namespace towline::host
