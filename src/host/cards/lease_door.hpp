// Where a lease takes its cards: a local socket of the worker's.
//
// The holder runs the command itself, and so stands in for a shepherd. The lease lasts as long as
// the connection, which ends with the holder's death and cannot pass to a process with its pid.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "base/agenda.hpp"
#include "core/worker/task_pool.hpp"
#include "host/cards/drivers.hpp"
#include "io/event_loop.hpp"

namespace towline::host {

class LeaseDoor {
 public:
  using OnExit = std::function<void(const Attempt&, pb::Outcome)>;

  static Result<std::unique_ptr<LeaseDoor>> open(io::EventLoop& loop);
  explicit LeaseDoor(io::EventLoop& loop) : loop_(loop) {}

  [[nodiscard]] const std::string& address() const { return address_; }
  // It is called from the loop, or from sweep().
  void listen(OnExit on_exit);

  // The last two do nothing for an attempt that is no lease.
  void start(const Attempt& attempt, const pb::Launch& launch);
  void drain(const core::DrainOrder& order);
  void stop(const Attempt& attempt);

  // Gives up on holders that do not come, or do not go.
  void sweep(Instant now);
  [[nodiscard]] Deadline next_deadline() const {
    return earliest({kills_.next(), give_ups_.next()});
  }
  [[nodiscard]] HolderMarks marks() const;

 private:
  struct Caller {
    io::Fd socket;
    std::optional<io::Watch> watch;
    std::optional<Attempt> attempt;
    pid_t pid = 0;
  };
  using Callers = std::list<Caller>;

  struct Lease {
    pb::Launch launch;
    std::optional<Callers::iterator> holder;
  };

  void accept();
  void receive(Callers::iterator caller);
  void finish(const Attempt& attempt, pb::Outcome outcome);

  io::EventLoop& loop_;
  std::string address_;
  io::Fd socket_;
  std::optional<io::Watch> watch_;
  OnExit on_exit_;
  Callers callers_;
  std::map<Attempt, Lease> leases_;
  Agenda<Attempt> kills_;
  Agenda<Attempt> give_ups_;
};

// One message each. False if it could not be sent, or nothing sound came.
bool send_packet(const io::Fd& socket, const google::protobuf::MessageLite& message);
bool receive_packet(const io::Fd& socket, google::protobuf::MessageLite& message);

}  // namespace towline::host
