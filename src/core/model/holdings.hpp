// The tasks that one worker holds.
//
// A worker can have tens of thousands queued, which came in a few batches. So tasks that are held
// alike and have consecutive ids share an entry, and most come and go without an allocation.
#pragma once

#include <map>
#include <vector>

#include "base/ids.hpp"
#include "core/model/shape.hpp"

namespace towline::core {

struct Holding {
  std::uint32_t instance = 0;
  Use use;
  std::vector<WorkerId> other_workers;
  bool is_counted = false;  // In its worker's load, since it has started.

  bool operator==(const Holding&) const = default;
};

class Holdings {
  struct Run {
    TaskId first{};
    Holding holding;
  };
  using Runs = std::map<TaskKey, Run>;  // By their last task.

 public:
  struct Entry {
    TaskKey key;
    const Holding& holding;
  };

  class Iterator {
   public:
    Iterator(Runs::const_iterator run, std::uint32_t offset) : run_(run), offset_(offset) {}

    Entry operator*() const {
      return {{run_->first.job, TaskId{raw(run_->second.first) + offset_}}, run_->second.holding};
    }
    Iterator& operator++() {
      return *this = (**this).key == run_->first ? Iterator{std::next(run_), 0}
                                                 : Iterator{run_, offset_ + 1};
    }
    bool operator==(const Iterator&) const = default;

   private:
    Runs::const_iterator run_;
    std::uint32_t offset_;
  };

  struct Range {
    [[nodiscard]] Iterator begin() const { return from; }
    [[nodiscard]] Iterator end() const { return to; }
    [[nodiscard]] bool empty() const { return from == to; }

    Iterator from;
    Iterator to;
  };

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Iterator begin() const { return {runs_.begin(), 0}; }
  [[nodiscard]] Iterator end() const { return {runs_.end(), 0}; }
  [[nodiscard]] Range of(JobId job) const;
  [[nodiscard]] bool has_any_of(JobId job, TaskId from = {}) const {
    const auto run = runs_.lower_bound({job, from});
    return run != runs_.end() && run->first.job == job;
  }
  [[nodiscard]] std::vector<JobId> jobs() const;

  // Null if it is not held. Any change may end what these point to.
  [[nodiscard]] const Holding* find(TaskKey key) const {
    const auto run = runs_.lower_bound(key);
    const bool is_in_it =
        run != runs_.end() && run->first.job == key.job && run->second.first <= key.task;
    return is_in_it ? &run->second.holding : nullptr;
  }
  [[nodiscard]] const Holding& at(TaskKey key) const;

  // So many from the first on, of which none may be held yet.
  void add(TaskKey first, Holding holding, std::uint32_t tasks = 1);
  // These must be.
  void erase(TaskKey key);
  void set_counted(TaskKey key, bool is_counted);

 private:
  Runs runs_;
  std::size_t size_ = 0;
};

}  // namespace towline::core
