// A job: one submit, or any number while it is open. Task ids are unique across them.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/submit.hpp"
#include "core/survey/forecast.hpp"

namespace towline::core {

// Where a task is kept.
struct Place {
  std::uint32_t submit = 0;
  std::uint32_t position = 0;
};

using StateCounts = std::array<std::uint64_t, pb::TaskState_ARRAYSIZE>;

class Job {
 public:
  // `spec` is that of its first submit, or the one that opens it. Its tasks count in `totals` too.
  Job(JobId id, const pb::JobSpec& spec, WallTime time, StateCounts& totals);
  // Before it is forgotten.
  void leave_totals();

  // An id that the job has already, if there is one among these.
  [[nodiscard]] std::optional<TaskId> first_shared(const IdSet& ids) const;
  void add(std::unique_ptr<Submit> submit);

  [[nodiscard]] std::uint32_t submits() const {
    return static_cast<std::uint32_t>(submits_.size());
  }
  [[nodiscard]] Submit& submit(std::uint32_t number) { return *submits_[number]; }
  [[nodiscard]] const Submit& submit(std::uint32_t number) const { return *submits_[number]; }

  [[nodiscard]] std::optional<Place> find(TaskId task) const {
    const std::uint32_t number = submits() == 1 ? 0 : submit_with(task);
    if (number == submits()) return std::nullopt;
    const auto position = submit(number).ids().position_of(raw(task));
    if (!position) return std::nullopt;
    return Place{number, static_cast<std::uint32_t>(*position)};
  }
  // The task with the lowest id that is not below `id`.
  [[nodiscard]] std::optional<Place> first_from(std::uint64_t id) const;
  // One more than its highest id.
  [[nodiscard]] std::uint64_t next_id() const;
  [[nodiscard]] TaskId id_at(Place place) const {
    return submit(place.submit).id_at(place.position);
  }
  [[nodiscard]] TaskRecord at(Place place) const {
    return submit(place.submit).tasks.at(place.position);
  }
  [[nodiscard]] pb::TaskState state_at(Place place) const {
    return submit(place.submit).tasks.state_at(place.position);
  }
  [[nodiscard]] const Lot& lot_at(Place place) const {
    return submit(place.submit).lots[submit(place.submit).lot_at(place.position)];
  }
  [[nodiscard]] pb::TaskInfo describe(Place place) const;
  // What its latest attempt has, or its next will have. An array's lacks its input.
  [[nodiscard]] pb::TaskSpec task_at(Place place) const;
  [[nodiscard]] const pb::Reruns& reruns_at(Place place) const;
  // Whether what its last attempt wrote is to be set aside.
  [[nodiscard]] bool keeps_last_output(Place place) const;
  [[nodiscard]] const pb::Outcome& failure_of(const TaskRecord& failed) const {
    return failures_.at(failed.failure);
  }

  [[nodiscard]] const StateCounts& counts() const { return counts_; }
  [[nodiscard]] std::uint64_t count(pb::TaskState state) const { return counts_.at(state); }
  [[nodiscard]] std::uint64_t unfinished() const {
    return count(pb::WAITING) + count(pb::ASSIGNED) + count(pb::RUNNING);
  }
  [[nodiscard]] bool has_ended() const { return unfinished() == 0 && !is_open; }
  [[nodiscard]] std::uint64_t unsuccessful() const {
    return count(pb::FAILED) + count(pb::CANCELED) + count(pb::ABORTED);
  }
  [[nodiscard]] bool is_shut() const { return gate.is_held() || !gate.awaited().empty(); }
  // Whether it is a `towline run`'s, or a Python executor's.
  [[nodiscard]] bool is_relayed() const;
  [[nodiscard]] bool is_lease() const {
    return submits() > 0 && submit(0).spec().task().has_lease();
  }
  // A lease goes by its user.
  [[nodiscard]] const std::string& shown_name() const {
    return is_lease() ? submit(0).spec().task().lease().user() : name;
  }

  void set(Place place, const TaskRecord& record);
  void end_waiting(std::uint32_t number, pb::TaskState state);
  void reopen(std::uint32_t number);
  // Most failures in an array are alike, so each distinct one is stored once.
  std::uint32_t intern(const pb::Outcome& failure);

  JobId id;
  std::string name;
  std::optional<std::uint32_t> max_fails;
  std::optional<Token> opened_with;
  bool is_open;
  std::string environment;  // For its calls, which come in many small submits.
  WallTime submitted_at;
  WallTime last_ended_at;  // Of any of its tasks, or when it was closed.
  std::optional<std::string> cancel_reason;
  std::set<WorkerId> workers;                             // That have started any of its tasks.
  std::set<WorkerId> holders;                             // That hold any now.
  std::map<TaskId, std::vector<WorkerId>> other_workers;  // Of multi-node tasks.
  std::map<TaskId, pb::Reruns> reruns;
  pb::Gate gate;
  std::uint32_t rounds = 0;  // Of `job retry`.
  // With --max-running, the lots that have ready tasks, by their priority from the highest.
  std::set<std::pair<std::int64_t, LotKey>> ready_lots;
  // For dashboards.
  Forecast forecast;
  std::vector<Place> last_failed;  // Some may have been retried since.

 private:
  // The submits that have ids between the key and the next key. Only ranges that interleave share.
  using Stretches = std::map<std::uint64_t, std::vector<std::uint32_t>>;

  // Or submits(), if there is none.
  [[nodiscard]] std::uint32_t submit_with(TaskId task) const;
  Stretches::iterator split_at(std::uint64_t id);
  void recount(pb::TaskState from, pb::TaskState to, std::uint64_t tasks);

  std::vector<std::unique_ptr<Submit>> submits_;
  Stretches stretches_{{0, {}}};
  StateCounts counts_{};
  StateCounts* totals_;
  std::map<std::string, std::uint32_t> failure_numbers_;
  std::vector<pb::Outcome> failures_;
};

}  // namespace towline::core
