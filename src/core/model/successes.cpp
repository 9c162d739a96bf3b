#include "core/model/successes.hpp"

#include <algorithm>

namespace towline::core {

void append(pb::Successes& successes, const Success& success) {
  successes.add_jobs(raw(success.attempt.job));
  successes.add_tasks(raw(success.attempt.task));
  successes.add_instances(success.attempt.instance);
  successes.add_started_at(to_unix_ns(success.started_at));
  successes.add_ran_for(success.ran_for.count());
  successes.add_cpu_seconds(success.cpu_seconds);
  successes.add_peak_kib(success.peak_kib);
}

void append(pb::Successes& successes, const pb::Progress& success) {
  append(successes,
         {attempt_from(success.attempt()), from_unix_ns(success.started_at()),
          Duration{success.ran_for()}, success.usage().cpu_seconds(), success.usage().peak_kib()});
}

int count_of(const pb::Successes& successes) {
  return std::min({successes.jobs_size(), successes.tasks_size(), successes.instances_size(),
                   successes.started_at_size(), successes.ran_for_size(),
                   successes.cpu_seconds_size(), successes.peak_kib_size()});
}

}  // namespace towline::core
