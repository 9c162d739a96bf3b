// A connected worker, as the planner knows it. All but `worker` is soft state.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "core/cards/fit.hpp"
#include "core/model/worker_record.hpp"

namespace towline::core {

struct Seat {
  // For those that hold cards or wait for them.
  struct Kept {
    CardSet cards;
    Amounts amounts;

    bool operator==(const Kept&) const = default;
  };

  // Whether it could run that if it were empty. For a multi-node task, as one of the nodes.
  [[nodiscard]] bool is_able(const Shape& shape, const Variant& variant, Instant now) const;
  // And whether it may, being neither benched nor shunned.
  [[nodiscard]] bool could_run(const Shape& shape, const Variant& variant, Instant now) const;
  [[nodiscard]] bool could_run(const Shape& shape, Instant now) const;
  // What it holds, but for the tasks that have exited and only wait for their output to be taken.
  [[nodiscard]] std::map<Use, std::uint32_t> unparked() const;
  // Of those, the ones that take room and do not queue.
  [[nodiscard]] std::map<Use, std::uint32_t> running() const;
  [[nodiscard]] std::set<JobId> parked_jobs() const;
  // Whether an earlier worker has the same card, and so alone gives it out.
  [[nodiscard]] bool is_second_with(const pb::Card& card) const;
  // The share of its cpus that is taken.
  [[nodiscard]] double load() const;

  const WorkerRecord* worker = nullptr;
  Deadline ends_at;
  bool is_open = false;       // It can take tasks now.
  bool is_congested = false;  // It gave tasks back, and has ended none since.
  bool has_cordon = false;
  std::set<ShapeId> tolerated;  // They shun it, but have found no other.
  std::set<Attempt> parked;
  std::map<Use, std::uint32_t> slots;  // Where tasks were sent ahead: how many run at once.
  // The amounts are free, but the worker gave such a task back: its units are scattered, say.
  std::set<Use> refused;
  Duration refusal_lasts{};
  std::string obstacle;  // Why its machine has no room for more processes, while it has none.
  std::optional<pb::CardStates> cards;  // As last reported, with what was decided since.
  std::vector<JobId> awaited_by;        // For each card.
  Kept kept;
  std::vector<const WorkerRecord*> elders;  // Earlier workers with cards on its machine.
};

using Seats = std::map<WorkerId, Seat>;

}  // namespace towline::core
