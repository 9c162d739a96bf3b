#include "core/model/successes.hpp"

#include <algorithm>

namespace towline::core {

void append(pb::Successes& successes, const pb::Progress& success) {
  successes.add_jobs(success.attempt().job());
  successes.add_tasks(success.attempt().task());
  successes.add_instances(success.attempt().instance());
  successes.add_started_at(success.started_at());
  successes.add_ran_for(success.ran_for());
  successes.add_cpu_seconds(success.usage().cpu_seconds());
  successes.add_peak_kib(success.usage().peak_kib());
}

int count_of(const pb::Successes& successes) {
  return std::min({successes.jobs_size(), successes.tasks_size(), successes.instances_size(),
                   successes.started_at_size(), successes.ran_for_size(),
                   successes.cpu_seconds_size(), successes.peak_kib_size()});
}

}  // namespace towline::core
