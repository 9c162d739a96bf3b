// Machines on up to three rails, and the TCP connections between their processes.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "sim/process.hpp"

namespace towline::sim {

class Network {
 public:
  explicit Network(Timeline& timeline);

  Machine& add_machine();
  // Whoever asks where its peer is, is sent here.
  Machine& server_machine() { return machines_.front(); }
  [[nodiscard]] link::Whereabouts whereabouts_of(const Machine& machine) const;

  void perform(Process& process, const link::Action& action);
  void on_death(Process& process, bool silently);

  void reset_all();
  void reset_one();
  // One direction of one connection delivers nothing for a while.
  void stall_one(Duration span);
  // Whether a connection still holds bytes back, as it can for a while after its fault.
  [[nodiscard]] bool is_backing_off() const;
  // One of its rails is cut, or silently loses one direction or both.
  void fail_rail(Machine& machine, Duration span);
  // One of its rails gets a new address.
  void renumber(Machine& machine);

  Timeline& timeline;
  Duration latency = 200us;

 private:
  struct Segment {
    std::optional<std::string> bytes;  // Nothing stands for the end of the stream.
    Instant due;
  };

  struct End {
    Process* process = nullptr;
    Ip ip;
    std::optional<link::LaneId> lane;
    std::deque<Segment> incoming;
    Instant stalled_until;
    bool is_arriving = false;
  };

  using Connection = std::array<End, 2>;
  using Socket = std::pair<std::shared_ptr<Connection>, std::size_t>;
  // Processes are told apart by number, since an order by address would differ from run to run.
  using SocketKey = std::pair<std::size_t, link::LaneId>;

  Ip next_address(std::size_t rail);
  SocketKey key_of(const Process& process, link::LaneId lane);
  void connect(Process& dialer, link::LaneId lane, const link::Path& path);
  void accept(const std::shared_ptr<Connection>& connection, link::LaneId lane);
  void flush(Process& process, link::LaneId lane, const Socket& socket);
  void send(const Socket& from, std::optional<std::string> bytes);
  void arrive(const Socket& at);
  void reset(Connection& connection);
  std::optional<Socket> pick();

  std::vector<Duration> time_per_kilobyte_;  // By rail.
  std::uint16_t last_address_ = 0;
  std::deque<Machine> machines_;
  std::map<const Process*, std::size_t> numbers_;
  std::map<SocketKey, Socket> sockets_;
};

}  // namespace towline::sim
