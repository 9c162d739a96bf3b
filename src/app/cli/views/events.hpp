// Tells a journal's facts as HyperQueue's events, one line of JSON each.
//
// A fact says less than its events do: one failure can abort thousands of tasks and complete a job.
// So the facts are replayed into a state, which tells what they did.
#pragma once

#include <string_view>
#include <vector>

#include "app/cli/views/console.hpp"
#include "core/model/state.hpp"

namespace towline::app {

class EventPrinter : core::Witness {
 public:
  explicit EventPrinter(Console& console) : console_(console) {}

  void print(pb::Fact fact);
  // From now on, also the events that only live listeners get.
  void go_live() { is_live_ = true; }

 private:
  void announce(const pb::Fact& fact);
  void on_task(const core::Job& job, core::Place place, const core::TaskRecord& before) override;
  void on_ending_waiting(const core::Job& job, const core::Submit& submit,
                         pb::TaskState state) override;
  void on_rerun(const core::Job& job, core::Place place, const pb::PastAttempt& attempt) override;
  void on_settled(const core::Job& job) override;
  void add_dropped(TaskKey task, pb::TaskState state);
  void flush_dropped();

  Console& console_;
  core::State state_;
  WallTime time_;  // Of the latest fact that has one.
  bool is_live_ = false;
  std::vector<TaskKey> dropped_;  // Canceled or aborted together, and so told together.
  pb::TaskState dropped_as_ = pb::CANCELED;
};

}  // namespace towline::app
