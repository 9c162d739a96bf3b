// Connections from strangers, each for one question and its answer. It never blocks, and bounds
// their number, their time and what they may send.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/agenda.hpp"
#include "io/event_loop.hpp"

namespace towline::app {

enum class VisitId : std::uint64_t {};

struct Visit {
  VisitId id{};
  std::string unread;
  std::string unsent;
  std::optional<std::string_view> download;  // It follows `unsent`, and must outlive the visit.
  bool is_answered = false;
};

class Visits {
 public:
  // Called whenever more has come, until the visit is answered. False drops the visitor.
  using OnInput = std::function<bool(Visit&)>;

  Visits(io::EventLoop& loop, std::size_t most_bytes) : loop_(loop), most_bytes_(most_bytes) {}

  void receive(io::Fd socket, OnInput on_input);
  // Not from within an OnInput. The visitor may have left.
  void answer(VisitId id, std::string reply);
  void allow(VisitId id, Duration time);
  // Drops the visitors whose time is up. Gives when to come again.
  Deadline sweep(Instant now);

  [[nodiscard]] std::size_t downloads() const;

 private:
  struct Connection : Visit {
    io::Fd socket;
    std::optional<io::Watch> watch;
    OnInput on_input;
    std::size_t received = 0;
  };

  // These two give false if the visit is over.
  bool read(Connection& visit) const;
  static bool write(Connection& visit);
  void dismiss(VisitId id);

  io::EventLoop& loop_;
  std::size_t most_bytes_;
  VisitId last_id_{};
  std::map<VisitId, Connection> visits_;  // Oldest first.
  Agenda<VisitId> expiries_;
};

}  // namespace towline::app
