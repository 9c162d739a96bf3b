// Processes, and the TCP connections between them.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "link/protocol/endpoint.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {

class Network;

// An event loop around a link endpoint, with a clock of its own. It stays in memory when dead.
class Process {
 public:
  Process(Network& network, link::Role role);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  // Runs `event` and then a step, as soon as the process can.
  void post(std::function<void()> event);
  void freeze(Duration span) { frozen_until_ = std::max(frozen_until_, timeline.now() + span); }
  // With `silently`, the machine is lost too, and its connections just stop.
  void kill(bool silently = false);

  [[nodiscard]] bool is_alive() const { return is_alive_; }
  [[nodiscard]] Now now() const;

  Timeline& timeline;
  const link::Role role;
  link::Endpoint endpoint;
  Instant deaf_until;
  Instant mute_until;

 protected:
  virtual void step() = 0;
  [[nodiscard]] virtual Deadline next_deadline() const = 0;
  virtual void on_death(bool /*silently*/) {}

  // Steps no more, and dies once its links are closed.
  void exit();
  [[nodiscard]] bool is_exiting() const { return is_exiting_; }
  [[nodiscard]] Instant on_timeline(Instant own) const { return own - clock_offset_; }

 private:
  void wake_at(Instant when);
  void turn();

  Network& network_;
  Duration clock_offset_;
  std::deque<std::function<void()>> inbox_;
  Instant frozen_until_;
  Deadline wake_at_;
  bool is_alive_ = true;
  bool is_exiting_ = false;
};

class Network {
 public:
  explicit Network(Timeline& timeline) : timeline(timeline) {}

  void perform(Process& process, const link::Action& action);
  void on_death(Process& process, bool silently);

  void reset_all();
  void reset_one();
  // One direction of one connection delivers nothing for a while.
  void stall_one(Duration span);

  Timeline& timeline;
  Process* listener = nullptr;
  Duration latency = 200us;

 private:
  struct End {
    Process* process = nullptr;
    std::optional<link::LaneId> lane;
    std::deque<std::optional<std::string>> incoming;  // Nothing stands for the end of the stream.
    Instant stalled_until;
    bool is_arriving = false;
  };

  using Connection = std::array<End, 2>;
  using Socket = std::pair<std::shared_ptr<Connection>, std::size_t>;
  // Processes are told apart by number, since an order by address would differ from run to run.
  using SocketKey = std::pair<std::size_t, link::LaneId>;

  SocketKey key_of(const Process& process, link::LaneId lane);
  void connect(Process& dialer, link::LaneId lane);
  void send(const Socket& from, std::optional<std::string> bytes);
  void arrive(const Socket& at);
  void reset(Connection& connection);
  std::optional<Socket> pick();

  std::map<const Process*, std::size_t> numbers_;
  std::map<SocketKey, Socket> sockets_;
};

}  // namespace towline::sim
