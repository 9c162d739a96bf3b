// A simulated process.
#pragma once

#include <deque>
#include <functional>

#include "link/protocol/endpoint.hpp"
#include "sim/machine.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {

class Network;

// An event loop around a link endpoint, with a clock of its own. It stays in memory when dead.
class Process {
 public:
  // Without a machine, it gets one of its own.
  Process(Network& network, link::Role role, Machine* machine = nullptr, link::Policy policy = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  // Runs `event` and then a step, as soon as the process can.
  void post(std::function<void()> event);
  void freeze(Duration span) { frozen_until_ = std::max(frozen_until_, timeline.now() + span); }
  void notice_interfaces();
  // With `silently`, the machine is lost too, and its connections just stop.
  void kill(bool silently = false);

  [[nodiscard]] bool is_alive() const { return is_alive_; }
  [[nodiscard]] bool is_frozen() const { return timeline.now() < frozen_until_; }
  [[nodiscard]] Now now() const;

  Timeline& timeline;
  const link::Role role;
  Machine& machine;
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

}  // namespace towline::sim
