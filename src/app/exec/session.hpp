// One link to an agent, and the command that it carries.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "host/process/command.hpp"
#include "io/event_loop.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::app {

class Session {
 public:
  using Start = std::function<Result<host::StartedCommand>(core::Command)>;

  Session(io::EventLoop& loop, link::Endpoint& endpoint, link::LinkId link)
      : loop_(loop), endpoint_(endpoint), link_(link) {}

  // The caller is gone. A command that is still running is ended, with its process group.
  void on_link_ended(Instant now);
  // Moves whatever can be moved. Call it in every turn of the loop.
  void step(Instant now, const Start& start);

  [[nodiscard]] Deadline next_deadline() const { return signal_at_; }
  [[nodiscard]] bool is_over() const { return !is_linked_ && pid_ == 0; }

 private:
  // Its watch only wakes the loop.
  struct Pipe {
    void open(io::EventLoop& loop, io::Fd descriptor);
    void close();
    void want(io::Watch::For interest);

    io::Fd fd;
    std::optional<io::Watch> watch;
  };

  void take_messages(Instant now, const Start& start);
  void begin(Result<host::StartedCommand> started);
  bool write_input();
  void read_output(Pipe& pipe);
  void finish(int status);

  io::EventLoop& loop_;
  link::Endpoint& endpoint_;
  link::LinkId link_;
  pid_t pid_ = 0;  // Until it is reaped.
  Pipe in_;
  Pipe out_;
  Pipe err_;
  std::string unwritten_;
  Deadline signal_at_;
  std::size_t signals_sent_ = 0;
  bool is_linked_ = true;
  bool has_begun_ = false;
};

}  // namespace towline::app
