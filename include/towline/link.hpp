// Messages between processes, each delivered once and in order, over every network that joins their
// hosts. A connection (a *lane*) that fails is replaced unseen. The manual is docs/link.md.
//
// Threads: any thread may call any method of a Hub at any time, except the destructor. There are no
// callbacks. The work is done inside those calls; while none is made, a thread of the hub's own
// takes over, so a program that computes for hours stays in touch. A hub does not survive fork().
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace towline::link {

// Thrown for bad arguments, and by a hub that cannot start. What the network does is News.
class HubError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct HubOptions {
  // These options, changed by TOWLINE_INTERFACES, TOWLINE_EXCLUDE_INTERFACES,
  // TOWLINE_RECOVERY_INTERVAL and TOWLINE_RECOVERY_RETRIES.
  [[nodiscard]] HubOptions with_environment() const;
  // Sets one of "interfaces", "exclude-interfaces", "recovery-interval", "recovery-retries" and
  // "lost-after" from text as a user would write it: "ib*,10.1.0.0/16", "500ms", "inf".
  void set(std::string_view name, std::string_view value);

  // Names, patterns such as "ib*", or subnets such as "10.1.0.0/16". None means all.
  std::vector<std::string> interfaces;
  std::vector<std::string> exclude_interfaces;
  // How often a failed lane is tried again, and how many times (none: for ever). Of two peers, the
  // one that connected decides.
  std::chrono::milliseconds recovery_interval{5'000};
  std::optional<std::uint32_t> recovery_retries;
  // A peer is lost after this long without any lane.
  std::chrono::milliseconds lost_after{60'000};
  // Calls that wait spin instead of sleeping: lower latency, for a whole core.
  bool busy_poll = false;
  // If both peers turn this off, each lane is authenticated and then carries plain text.
  bool encrypt = true;
  std::uint16_t port = 0;  // 0 takes any that is free.
  std::string key;         // 64 hexadecimal digits. If empty, one is made.
};

enum class Peer : std::uint64_t {};

struct News {
  enum class Kind : std::uint8_t {
    connected,  // The first news of a peer, whichever side called connect().
    message,
    lane_down,  // A lane failed, or could not be rebuilt. Nothing is lost.
    lane_up,    // A lane was rebuilt.
    // One of these two is the last news of every peer, even of one that was never reached.
    closed,  // Either side called close(), and all that the peer sent has been delivered.
    lost,    // The peer died, stayed out of reach or could not be reached at all.
  };

  Kind kind{};
  Peer peer{};
  std::string data;  // The message, or words for people about a lane or a loss.
};

struct SendOptions {
  // Overtakes ordinary messages. Urgent ones keep their order among themselves.
  bool urgent = false;
  // Another follows at once, so this one may wait to share its write: until a send without this,
  // or until any call has to wait, and 50 ms at most.
  bool more = false;
  // What to do while 16 MiB await the peer: wait for room, or answer `full`.
  bool wait = true;
};

enum class Sent : std::uint8_t {
  queued,
  full,  // Not taken.
  gone,  // Not taken: the peer is closing, closed or lost.
};

struct LaneReport {
  std::string local;  // Addresses.
  std::string remote;
  std::string state;  // "up", "stalled" or "down".
  std::chrono::nanoseconds round_trip{};
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint32_t recoveries = 0;
};

// One process's end of its links to any number of peers. It listens from the start.
class Hub {
 public:
  explicit Hub(const HubOptions& options = HubOptions{}.with_environment());
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub();  // Calls close().

  // One line that lets its holder connect: "KEY@ADDRESS,ADDRESS:PORT/HOST", where the last part
  // may be left out. Keep it as secret as a key.
  [[nodiscard]] std::string contact() const;
  // Returns at once, but for the lookup if a host name stands in place of the addresses. Messages
  // may be sent straight away.
  Peer connect(std::string_view contact);

  // Up to 1 GiB. The second form shares the bytes instead of taking them.
  Sent send(Peer peer, std::string message, SendOptions options = {});
  Sent send(Peer peer, std::shared_ptr<const std::string> message, SendOptions options = {});

  // Nothing, if the time runs out first or the hub has been closed and has no more news.
  std::optional<News> next(std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());

  // Starts an orderly close, which first delivers what was sent both ways. Like send(), it waits
  // for a live peer that is slow to read.
  void close(Peer peer);
  // Closes every link, waits until each has ended, and stops listening. Messages that still arrive
  // are dropped, and peers that are left after `timeout` are lost. False if there is a loss that
  // next() has not told of, so that a peer may lack some of our messages.
  bool close(std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());

  [[nodiscard]] std::vector<LaneReport> lanes(Peer peer) const;

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace towline::link

#pragma GCC visibility pop
