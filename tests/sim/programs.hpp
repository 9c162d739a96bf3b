// What simulated programs do, and what they remember from one attempt to the next.
#pragma once

#include <map>

#include "base/ids.hpp"
#include "base/random.hpp"
#include "launch.pb.h"

namespace towline::sim {

inline constexpr std::uint32_t kSaveSignal = 10;
inline constexpr int kGoOnLater = 75;  // The exit code after a save.

struct Habits {
  std::uint32_t flaky_percent = 0;  // Of attempts, which exit with 3 or 4.
  std::uint32_t requeues = 0;       // How often a task exits with kGoOnLater of its own accord.
  std::uint32_t memory_mib = 0;     // What every other task takes.
  Duration work{};  // If set, it runs just so long in all, and saves at kSaveSignal.
};

// A simulated task's arguments are how long it runs at most, in microseconds, and its exit code.
void set_program(pb::TaskSpec& task, Duration longest, int exit_code);
// After set_program().
void add_habits(pb::TaskSpec& task, const Habits& habits);

// Of a machine.
enum class Defect : std::uint8_t { none, lacks_programs, fails_programs };

class Programs {
 public:
  struct Course {
    Duration runs_for{};
    pb::Outcome outcome;
  };

  Course plan(Random& random, TaskKey task, const pb::Launch& launch, Defect defect);
  // False if it is no program that does.
  bool save(TaskKey task, const pb::Launch& launch, Duration ran_for);

 private:
  std::map<TaskKey, Duration> saved_;
  std::map<TaskKey, std::uint32_t> requeues_;
};

}  // namespace towline::sim
