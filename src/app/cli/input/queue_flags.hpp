// The flags of `alloc add`, `alloc dry-run` and `alloc edit`, and the server's tuning variables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "app/cli/input/recipe_flags.hpp"
#include "app/cli/input/worker_flags.hpp"
#include "core/fleet/tuning.hpp"
#include "fleet.pb.h"

namespace towline::app {

// With `is_new`, for a queue that has no limits yet. It sets only those that are given.
void declare_limits(Syntax& syntax, pb::QueueLimits& limits, bool is_new);

class QueueFlags {
 public:
  void declare(Syntax& syntax);
  // Logs its warnings.
  [[nodiscard]] Result<pb::QueueSpec> make_spec() const;

 private:
  void declare_forwarded(Syntax& syntax);
  Result<> fit_to_provider(pb::QueueSpec& spec) const;

  pb::QueueSpec spec_;
  std::vector<std::string> manager_args_;
  WorkerFlags worker_;
  RecipeFlags recipe_;
  std::map<std::string, std::vector<std::string>> typed_;  // The values of forwarded flags.
};

Result<core::Tuning> read_tuning();

}  // namespace towline::app
