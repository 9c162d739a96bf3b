// The two ends of a measurement of the link library. bench/lanes.py runs them.
//
//   bench_link MODE serve                          prints its contact, and serves one peer
//   bench_link MODE latency CONTACT SIZE COUNT     prints seconds for half a round trip
//   bench_link MODE stream CONTACT SIZE COUNT      prints messages per second, and the longest
//                                                  pause between two at the receiver, in seconds
//
// MODE has "tls" or "plain" in it, and may have "poll". A tenth as many messages go first, untimed.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <towline/link.hpp>
#include <utility>
#include <vector>

namespace {

using namespace towline::link;
using Clock = std::chrono::steady_clock;

// A message's first byte says what to do with it.
constexpr char kEcho = 'e';
constexpr char kDrop = 'd';
constexpr char kReport = 'r';

constexpr std::size_t kSmall = 1024;

double seconds(Clock::duration duration) { return std::chrono::duration<double>{duration}.count(); }

// Nothing once the peer has closed.
std::optional<News> next_message(Hub& hub) {
  for (;;) {
    std::optional<News> news = hub.next();
    if (news->kind == News::Kind::message) return news;
    if (news->kind == News::Kind::closed) return std::nullopt;
    if (news->kind == News::Kind::lost) throw std::runtime_error{news->data};
  }
}

void serve(Hub& hub) {
  std::cout << hub.contact() << '\n' << std::flush;
  Clock::time_point last = Clock::now();
  Clock::duration longest_pause{};
  while (std::optional<News> news = next_message(hub)) {
    if (news->data.size() > kSmall) {  // For small ones the clock would be much of the cost.
      const Clock::time_point now = Clock::now();
      longest_pause = std::max(longest_pause, now - std::exchange(last, now));
    }
    if (news->data.front() == kEcho) {
      hub.send(news->peer, std::move(news->data));
    } else if (news->data.front() == kReport) {
      hub.send(news->peer, std::to_string(seconds(std::exchange(longest_pause, {}))));
      last = Clock::now();
    }
  }
}

void ping_pong(Hub& hub, Peer peer, std::size_t size, std::size_t count) {
  for (std::size_t done = 0; done < count; ++done) {
    hub.send(peer, std::string(size, kEcho));
    next_message(hub);
  }
}

// Ends when the receiver has them all, and returns its longest pause.
std::string stream(Hub& hub, Peer peer, std::size_t size, std::size_t count) {
  const auto message = std::make_shared<const std::string>(size, kDrop);
  for (std::size_t done = 0; done < count; ++done) {
    if (size > kSmall) {
      hub.send(peer, message);
    } else {
      hub.send(peer, *message, {.more = true});
    }
  }
  hub.send(peer, std::string{kReport});
  return next_message(hub).value().data;
}

void run(const std::vector<std::string>& words) {
  HubOptions options = HubOptions{}.with_environment();
  options.encrypt = !words.at(0).contains("plain");
  options.busy_poll = words.at(0).contains("poll");
  Hub hub{options};
  if (words.at(1) == "serve") {
    serve(hub);
    return;
  }

  const Peer peer = hub.connect(words.at(2));
  const std::size_t size = std::stoul(words.at(3));
  const std::size_t count = std::stoul(words.at(4));
  if (words.at(1) == "latency") {
    ping_pong(hub, peer, size, count / 10);
    const Clock::time_point start = Clock::now();
    ping_pong(hub, peer, size, count);
    std::cout << seconds(Clock::now() - start) / 2 / static_cast<double>(count) << '\n';
  } else {
    stream(hub, peer, size, count / 10);
    std::cout << "timing\n" << std::flush;
    const Clock::time_point start = Clock::now();
    const std::string pause = stream(hub, peer, size, count);
    std::cout << static_cast<double>(count) / seconds(Clock::now() - start) << ' ' << pause << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
