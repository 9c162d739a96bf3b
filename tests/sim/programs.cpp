#include "sim/programs.hpp"

#include <algorithm>
#include <string>

#include "base/limits.hpp"
#include "core/model/messages.hpp"

namespace towline::sim {
namespace {

Habits habits_of(const pb::Launch& launch) {
  if (launch.args_size() <= 3) return {};
  const auto arg = [&](int at) { return static_cast<std::uint32_t>(std::stoul(launch.args(at))); };
  return {arg(3), arg(4), arg(5), arg(6) * 1ms};
}

}  // namespace

void set_program(pb::TaskSpec& task, Duration longest, int exit_code) {
  task.add_args(std::to_string(longest / 1us));
  task.add_args(std::to_string(exit_code));
  task.add_args(std::to_string(task.time_limit()));
  task.set_submit_dir("/");
}

void add_habits(pb::TaskSpec& task, const Habits& habits) {
  task.set_args(2, std::to_string(task.time_limit()));
  task.add_args(std::to_string(habits.flaky_percent));
  task.add_args(std::to_string(habits.requeues));
  task.add_args(std::to_string(habits.memory_mib));
  task.add_args(std::to_string(habits.work / 1ms));
}

Programs::Course Programs::plan(Random& random, TaskKey task, const pb::Launch& launch,
                                Defect defect) {
  const auto exiting = [](int code) { return core::make_outcome(pb::Outcome::EXITED, code); };
  if (defect == Defect::lacks_programs) {
    return {1ms, core::make_outcome(pb::Outcome::NOT_STARTED, 127, "no such program")};
  }
  if (defect == Defect::fails_programs) return {1ms, exiting(3)};

  // One task in ten takes far longer than its siblings, which the planner cannot foresee.
  const Duration longest = std::stoll(launch.args(0)) * 1us;
  Course course{random.between(0s, random.one_in(10) ? longest : longest / 20),
                exiting(std::stoi(launch.args(1)))};
  const Habits habits = habits_of(launch);
  if (habits.work > 0s) course.runs_for = habits.work - std::min(habits.work, saved_[task]);
  const std::uint64_t memory = raw(task.task) % 2 == 0 ? habits.memory_mib * limits::kMiB : 0;
  if (launch.memory_limit() > 0 && memory > launch.memory_limit()) {
    course.outcome = core::make_outcome(pb::Outcome::OUT_OF_MEMORY);
  } else if (habits.requeues > 0 && requeues_[task]++ < habits.requeues) {
    course.outcome = exiting(kGoOnLater);
  } else if (habits.flaky_percent > 0 && random.below(100) < habits.flaky_percent) {
    course.outcome = exiting(random.one_in(4) ? 4 : 3);
  }
  return course;
}

bool Programs::save(TaskKey task, const pb::Launch& launch, Duration ran_for) {
  if (habits_of(launch).work == 0s) return false;
  saved_[task] += ran_for;
  return true;
}

}  // namespace towline::sim
