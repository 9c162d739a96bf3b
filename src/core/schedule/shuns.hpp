// A task that has failed would rather run on another worker. This decides when it stops waiting for
// one.
#pragma once

#include <map>
#include <vector>

#include "base/agenda.hpp"
#include "core/schedule/quarantine.hpp"
#include "core/schedule/seat.hpp"

namespace towline::core {

// Whether another worker could run such a task, once it has room.
bool has_alternative(Instant now, const Shape& shape, WorkerId shunned, const Seats& seats);

class Shuns {
 public:
  // Tasks of that shape are ready.
  void on_ready(Instant now, const Shape& shape, const Seats& seats);
  // Others still take them, so the wait starts over.
  void on_placed(Instant now, const Shape& shape, WorkerId worker);
  // Gives the workers that are tolerated from now on.
  std::vector<WorkerId> review(Instant now, const ReadyQueue& ready, const Quarantine& quarantine,
                               Seats& seats);
  [[nodiscard]] Deadline next_deadline() const { return patience_.next(); }

 private:
  std::map<ShapeId, WorkerId> shunned_;
  Agenda<ShapeId> patience_;
};

}  // namespace towline::core
