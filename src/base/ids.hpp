// Identifiers. Each is its own type, so that one cannot be passed for another.
#pragma once

#include <compare>
#include <cstdint>
#include <type_traits>

namespace towline {

// Job, worker and queue ids start at 1; 0 means none.
enum class JobId : std::uint32_t {};
enum class WorkerId : std::uint32_t {};
enum class QueueId : std::uint32_t {};

// Chosen by the user, and unique within a job.
enum class TaskId : std::uint32_t {};

// A random number by which a worker process or a submission is recognised when it repeats itself.
enum class Token : std::uint64_t {};

template <class Id>
  requires std::is_enum_v<Id>
constexpr auto raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

template <class Id>
constexpr Id successor(Id id) {
  return Id{raw(id) + 1};
}

struct TaskKey {
  JobId job{};
  TaskId task{};

  auto operator<=>(const TaskKey&) const = default;
};

// One run of a task. The instance grows whenever an earlier run may have started.
struct Attempt {
  JobId job{};
  TaskId task{};
  std::uint32_t instance = 0;

  [[nodiscard]] TaskKey key() const { return {job, task}; }
  auto operator<=>(const Attempt&) const = default;
};

}  // namespace towline
