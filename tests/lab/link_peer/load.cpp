#include "load.hpp"

#include <chrono>
#include <memory>
#include <random>
#include <string>

#include "traffic.hpp"

namespace lab {
namespace {

using namespace std::chrono_literals;
using namespace towline::link;

struct Habit {
  unsigned least_bits;  // Sizes are spread evenly over the powers of two between these.
  unsigned most_bits;
  std::chrono::milliseconds pause;
  SendOptions options;
  bool shares = false;  // Uses the second form of send().
};

std::vector<Habit> habits_of(Load::Weight weight) {
  const bool is_heavy = weight == Load::Weight::heavy;
  const auto pause = is_heavy ? 2ms : 10ms;
  return {
      {14, is_heavy ? 21U : 19U, is_heavy ? 0ms : 100ms, {}, true},
      {8, 17, 3 * pause, {.wait = false}},
      {0, 10, pause, {.more = true}},
      {4, 16, 5 * pause, {.urgent = true}},
  };
}

void keep_sending(const std::stop_token& stop, Hub& hub, Peer peer, const Habit& habit,
                  std::atomic<std::uint64_t>& sent) {
  Stream stream;
  std::minstd_rand random{habit.least_bits};
  while (!stop.stop_requested()) {
    const auto bits = std::uniform_int_distribution{habit.least_bits, habit.most_bits}(random);
    const std::size_t size = random() % (std::size_t{1} << bits);
    std::string message = size == 0 ? "" : stream.compose(size);
    const Sent outcome =
        habit.shares
            ? hub.send(peer, std::make_shared<const std::string>(std::move(message)), habit.options)
            : hub.send(peer, std::move(message), habit.options);
    if (outcome == Sent::gone) return;
    if (outcome == Sent::queued) ++sent;
    if (outcome == Sent::queued && size > 0) stream.advance();
    std::this_thread::sleep_for(habit.pause);
  }
}

}  // namespace

Load::Load(Hub& hub, Peer peer, Weight weight, std::atomic<std::uint64_t>& sent) {
  for (const Habit& habit : habits_of(weight)) {
    senders_.emplace_back(keep_sending, std::ref(hub), peer, habit, std::ref(sent));
  }
}

}  // namespace lab
