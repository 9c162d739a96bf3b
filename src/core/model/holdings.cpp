#include "core/model/holdings.hpp"

#include "base/check.hpp"

namespace towline::core {

Holdings::Range Holdings::of(JobId job) const {
  return {{runs_.lower_bound({job, {}}), 0}, {runs_.upper_bound({job, TaskId{UINT32_MAX}}), 0}};
}

std::vector<JobId> Holdings::jobs() const {
  std::vector<JobId> jobs;
  for (auto run = runs_.begin(); run != runs_.end();
       run = runs_.upper_bound({jobs.back(), TaskId{UINT32_MAX}})) {
    jobs.push_back(run->first.job);
  }
  return jobs;
}

const Holding& Holdings::at(TaskKey key) const {
  const Holding* holding = find(key);
  TOWLINE_CHECK(holding != nullptr);
  return *holding;
}

void Holdings::add(TaskKey first, Holding holding, std::uint32_t tasks) {
  size_ += tasks;
  const TaskKey last{first.job, TaskId{raw(first.task) + tasks - 1}};
  const auto above = runs_.lower_bound(first);
  if (above != runs_.begin()) {
    const auto below = std::prev(above);
    if (TaskKey{below->first.job, successor(below->first.task)} == first &&
        below->second.holding == holding) {
      auto longer = runs_.extract(below);
      longer.key() = last;
      runs_.insert(above, std::move(longer));
      return;
    }
  }
  runs_.emplace_hint(above, last, Run{first.task, std::move(holding)});
}

void Holdings::erase(TaskKey key) {
  --size_;
  const auto run = runs_.lower_bound(key);
  if (const TaskId first = run->second.first; first < key.task) {
    runs_.emplace_hint(run, TaskKey{key.job, TaskId{raw(key.task) - 1}},
                       Run{first, run->second.holding});
  }
  run->second.first = successor(key.task);
  if (run->first == key) runs_.erase(run);
}

void Holdings::set_counted(TaskKey key, bool is_counted) {
  Holding holding = at(key);
  holding.is_counted = is_counted;
  erase(key);
  add(key, std::move(holding));
}

}  // namespace towline::core
