// A machine with cards: what is really on them, and a driver that tells of it late or not at all.
//
// It checks that no card is overcommitted or given out under a cordon, nothing starts outside its
// window, and nobody is drained who is pinned, or for a class that is not higher, or for other
// cards.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/worker/task_pool.hpp"
#include "sim/referee.hpp"

namespace towline::sim {

inline constexpr std::uint64_t kGiB = std::uint64_t{1} << 30U;

class GpuBox {
 public:
  static constexpr std::uint64_t kMemory = 24 * kGiB;

  struct Card {
    std::uint64_t foreign = 0;
    bool is_lost = false;
    Instant changed_at;
  };

  struct User {
    Attempt attempt;
    core::CardSet cards;
    pb::TaskSpec spec;
    std::uint64_t uses = 0;  // On each.
    Instant started_at;
    Instant allocates_at;
    Deadline drained_at;
    Deadline ended_at;
    Instant gone_at = Instant::max();  // Its memory.
  };

  GpuBox(Timeline& timeline, const Referee& referee, std::string name, std::uint32_t count);

  [[nodiscard]] pb::WorkerConfig config() const;
  void on_launch(WallTime now, const Attempt& attempt, const pb::TaskSpec& spec,
                 const pb::Launch& launch);
  void on_drain(WallTime now, const core::DrainOrder& order);
  void on_end(const Attempt& attempt);
  [[nodiscard]] std::vector<core::CardReading> read() const;

  void set_foreign(std::uint32_t card, std::uint64_t bytes);
  void set_lost(std::uint32_t card, bool is_lost);
  // The latest of that job's, or null.
  User* user_of(JobId job);

  const std::string name;
  std::vector<Card> cards;
  std::vector<User> users;  // A user's pid is its position + 100.
  bool has_driver = true;
  bool hides_processes = false;  // As in a container.
  Duration allocation_delay{};
  Duration linger{};  // Of memory, after its holder's end.
  // How long a drained holder takes to exit, with 0. Without one, that is left to chance.
  std::optional<Duration> drain_time;
  Instant fails_until;
  Instant hangs_until;

 private:
  void check_room(const User& newcomer, std::uint32_t card) const;
  [[nodiscard]] bool is_on(const User& user, std::uint32_t card) const;

  Timeline& timeline_;
  const Referee& referee_;
};

}  // namespace towline::sim
