// What a run remembers for its charts. It outlives jobs that are forgotten, and decides nothing.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/amount.hpp"
#include "base/histogram.hpp"
#include "base/limits.hpp"
#include "core/survey/activity.hpp"

namespace towline::core {

// One worker's part.
class Workload {
 public:
  // The event is left as it was counted: with its job, and giving back no more than the job has.
  void add(WallTime time, JobId job, Activity::Event& event);

  // The cpus that each job has.
  [[nodiscard]] const std::vector<std::pair<JobId, Amount>>& shares() const { return shares_; }

  Activity busy{limits::kBinsPerWorker};
  std::uint32_t tasks = 0;  // That run.

 private:
  std::vector<std::pair<JobId, Amount>> shares_;
};

class Tenures {
 public:
  using Key = std::pair<std::string, std::string>;  // Host and card.

  // In order of id.
  [[nodiscard]] std::vector<std::uint32_t> jobs_on(const Key& card, WorkerId worker) const;
  // Ends the worker's tenures of the card, but for these, and begins those that are new.
  void set(const Key& card, WorkerId worker, const std::vector<pb::Tenure>& holders, WallTime time);
  void restore(pb::CardTenures saved);

  // If not, no more cards are taken up.
  [[nodiscard]] bool has_room_for(const Key& card) const;
  [[nodiscard]] const std::map<Key, pb::CardTenures>& cards() const { return cards_; }

 private:
  pb::CardTenures& take_up(const Key& card);

  std::map<Key, pb::CardTenures> cards_;
  std::set<std::pair<std::int64_t, Key>> unheld_;  // By when they were last given back.
};

struct Chronicle {
  void add(pb::Failure failure);
  [[nodiscard]] pb::Durations durations() const;
  [[nodiscard]] pb::Chronicled::Run saved() const;
  void restore(const pb::Chronicled::Run& saved);

  Activity busy{limits::kBinsPerRun};
  Activity offered{limits::kBinsPerRun};
  Histogram finished;
  Histogram failed;
  std::deque<pb::Failure> failures;  // From the oldest.
  Tenures tenures;
  WallTime until;  // The time of the latest fact.
};

}  // namespace towline::core
