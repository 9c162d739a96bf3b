// Tells the jobs of our allocations from the others that Slurm or PBS lists.
//
// An id does not settle it: the reply that had it may be lost, and a manager that has lost its
// state gives out the same ids again.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fleet/provider.hpp"

namespace towline::core {

// Whatever the manager does not show is empty.
struct BatchJob {
  std::string id;
  Standing standing = Standing::unknown;
  std::string detail;
  std::string name;
  std::string mark;
  std::string script;
};

// What a job is submitted with, so that it can be told.
std::string job_name(const pb::Queue& queue, const pb::Allocation& allocation);
std::string mark_of(const pb::Allocation& allocation);
std::string script_path(const pb::Allocation& allocation);

// It borrows the call and the jobs.
class Lineup {
 public:
  Lineup(const ProviderCall& call, std::span<const BatchJob> jobs);

  // One for each of the call's allocations that is among the jobs.
  [[nodiscard]] std::vector<Sighting> sightings() const;
  // If so, the allocation's own job is gone, and the id must not be canceled.
  [[nodiscard]] bool has_stranger_with_id_of(const pb::Allocation& allocation) const;

 private:
  [[nodiscard]] const BatchJob* find_by_id(const pb::Allocation& allocation) const;
  [[nodiscard]] const BatchJob* find_by_token(const pb::Allocation& allocation) const;
  [[nodiscard]] bool is_stranger(const BatchJob& job, const pb::Allocation& allocation) const;

  const ProviderCall& call_;
  std::span<const BatchJob> jobs_;
  std::multimap<std::string_view, const BatchJob*> by_id_;
};

}  // namespace towline::core
