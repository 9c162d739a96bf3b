// The workers that have left. A long run has very many and seldom looks at one, so they are packed.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/model/worker_record.hpp"

namespace towline::core {

class FormerWorkers {
 public:
  void add(WorkerRecord worker);

  // Null if there is none. Stints stay where they are.
  [[nodiscard]] const Stint* find(WorkerId id) const;
  [[nodiscard]] Stint* find(WorkerId id);
  [[nodiscard]] const Stint* first_from(WorkerId id) const;
  // In order of id.
  [[nodiscard]] std::vector<const Stint*> all() const;
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] std::size_t crashed() const { return crashed_; }

  // These must be there.
  [[nodiscard]] pb::WorkerConfig config_of(WorkerId id) const;
  [[nodiscard]] Activity timeline_of(WorkerId id) const;
  void set_timeline(WorkerId id, const pb::Activity& timeline);

  // Of all but so many that were the last to go.
  void shed_timelines(std::size_t kept);
  [[nodiscard]] bool has_shed() const { return has_shed_; }

 private:
  struct Entry {
    Stint stint;
    std::string config;  // Without what the stint has, and without these two.
    const std::string* hardware = nullptr;
    const std::string* cards = nullptr;
  };

  std::map<WorkerId, Entry> entries_;
  // Most of a config. Many machines have the same hardware, and each has the same cards again.
  std::set<std::string> shared_;
  std::map<std::pair<WallTime, WorkerId>, std::string> timelines_;  // By when they were gone.
  std::size_t crashed_ = 0;
  bool has_shed_ = false;
};

}  // namespace towline::core
