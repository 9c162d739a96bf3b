// link_peer [OPTION=VALUE...]: a hub for tests to steer; tests/lab/peers.py does that.
//
// Each line of input is a command, and is answered by a line "reply ..." or "error ...". News comes
// as "news KIND ...", but for messages, which are checked and counted. Commands are about the peer
// that was met last. At the end of the input the hub is destroyed.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <iostream>
#include <sstream>
#include <thread>
#include <towline/link.hpp>

#include "lab/heap_in_use.hpp"
#include "load.hpp"
#include "traffic.hpp"

namespace lab {
namespace {

using namespace towline::link;

void say(std::string_view kind, std::string text) {
  std::ranges::replace(text, '\n', ' ');
  fmt::print("{} {}\n", kind, text);
  std::fflush(stdout);
}

template <typename Value = std::string>
Value next_of(std::istream& words) {
  Value value{};
  words >> value;
  return value;
}

HubOptions options_from(const std::vector<std::string>& arguments) {
  HubOptions options = HubOptions{}.with_environment();
  for (const std::string& argument : arguments) {
    const std::string name = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(name.size() + 1);
    if (name == "encrypt") {
      options.encrypt = value == "True";
    } else if (name == "busy-poll") {
      options.busy_poll = value == "True";
    } else if (name == "port") {
      options.port = static_cast<std::uint16_t>(std::stoi(value));
    } else if (name == "key") {
      options.key = value;
    } else {
      options.set(name, value);
    }
  }
  return options;
}

class Puppet {
 public:
  explicit Puppet(const HubOptions& options) : hub_{options}, listener_{[this] { listen(); }} {}
  ~Puppet() { hub_.close(); }  // Which ends the threads.

  std::string obey(std::istream& words) {
    const std::string command = next_of(words);
    if (command == "contact") return hub_.contact();
    if (command == "lanes") return lanes();
    if (command == "send") return send(words);
    if (command == "counts") return fmt::format("{} {}", sent_.load(), received_.load());
    if (command == "last-small") return fmt::to_string(last_small_.load());
    if (command == "heap") return fmt::to_string(HEAP_IN_USE);
    if (command == "close-all") return hub_.close() ? "complete" : "incomplete";

    if (command == "connect") {
      peer_ = hub_.connect(next_of(words));
    } else if (command == "close") {
      hub_.close(peer_);
    } else if (command == "load") {
      const auto weight = next_of(words) == "heavy" ? Load::Weight::heavy : Load::Weight::light;
      load_.emplace(hub_, peer_, weight, sent_);
    } else if (command == "rest") {
      load_.reset();
    } else {
      throw std::invalid_argument{"no such command: " + command};
    }
    return "";
  }

 private:
  // send COUNT SIZE [urgent|no-wait]: stops at the first that is not queued, and says why.
  std::string send(std::istream& words) {
    const auto count = next_of<std::size_t>(words);
    const auto size = next_of<std::size_t>(words);
    const std::string manner = next_of(words);
    const SendOptions options{.urgent = manner == "urgent", .wait = manner != "no-wait"};
    Stream stream;
    for (std::size_t done = 0; done < count; ++done, ++sent_, stream.advance()) {
      const Sent outcome = hub_.send(peer_, stream.compose(size), options);
      if (outcome != Sent::queued) return outcome == Sent::full ? "full" : "gone";
    }
    return "queued";
  }

  [[nodiscard]] std::string lanes() const {
    std::string text;
    for (const LaneReport& lane : hub_.lanes(peer_)) {
      text += fmt::format("{} {} {} {} {} {} {};", lane.local, lane.remote, lane.state,
                          lane.round_trip.count(), lane.bytes_sent, lane.bytes_received,
                          lane.recoveries);
    }
    return text;
  }

  void listen() {
    constexpr std::array kKinds{"connected", "message", "lane_down", "lane_up", "closed", "lost"};
    std::map<Peer, Audit> audits;
    while (const std::optional<News> news = hub_.next()) {
      if (news->kind == News::Kind::connected) peer_ = news->peer;
      if (news->kind != News::Kind::message) {
        say("news", fmt::format("{} {}", kKinds.at(fmt::underlying(news->kind)), news->data));
        continue;
      }
      if (const auto fault = audits[news->peer].check(news->data)) say("news wrong", *fault);
      if (news->data.size() < 100) last_small_ = received_.load();
      ++received_;
    }
  }

  Hub hub_;
  std::atomic<Peer> peer_;
  std::atomic<std::uint64_t> sent_;
  std::atomic<std::uint64_t> received_;
  std::atomic<std::uint64_t> last_small_;  // How many messages came before the latest small one.
  std::optional<Load> load_;
  std::jthread listener_;
};

void run(const std::vector<std::string>& arguments) {
  Puppet puppet{options_from(arguments)};
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words{line};
    try {
      say("reply", puppet.obey(words));
    } catch (const HubError& error) {
      say("error", error.what());
    }
  }
}

}  // namespace
}  // namespace lab

int main(int argc, char** argv) try {
  std::cin.tie(nullptr);
  lab::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::printf("error %s\n", error.what());
  return 1;
}
