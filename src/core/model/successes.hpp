// Successes travel and are stored in columns. These pack them, and read them back as progress.
#pragma once

#include <utility>

#include "base/time.hpp"
#include "core/model/messages.hpp"

namespace towline::core {

// Whether the columns hold all that it says.
inline bool is_plain_success(const pb::Progress& progress) {
  const pb::Outcome& outcome = progress.outcome();
  return progress.has_outcome() && is_success(outcome) && outcome.message().empty() &&
         !outcome.hit_bystander();
}

struct Success {
  Attempt attempt;
  WallTime started_at;
  Duration ran_for{};
  float cpu_seconds = 0;
  std::uint32_t peak_kib = 0;
};

void append(pb::Successes& successes, const Success& success);
void append(pb::Successes& successes, const pb::Progress& success);

// How many are whole. Only damage makes columns of different lengths.
int count_of(const pb::Successes& successes);

// What `visit` is given lasts only for that call.
template <class Visit>
void for_each_success(const pb::Successes& successes, const Visit& visit) {
  const int count = count_of(successes);
  if (count == 0) return;
  pb::Progress progress;
  progress.mutable_outcome();
  pb::Attempt& attempt = *progress.mutable_attempt();
  pb::Usage& usage = *progress.mutable_usage();
  for (int at = 0; at < count; ++at) {
    attempt.set_job(successes.jobs().data()[at]);
    attempt.set_task(successes.tasks().data()[at]);
    attempt.set_instance(successes.instances().data()[at]);
    progress.set_started_at(successes.started_at().data()[at]);
    progress.set_ran_for(successes.ran_for().data()[at]);
    usage.set_cpu_seconds(successes.cpu_seconds().data()[at]);
    usage.set_peak_kib(successes.peak_kib().data()[at]);
    visit(std::as_const(progress));
  }
}

// Of a worker's report, or of the fact that it becomes. Successes come first, so that a failure
// cannot abort a task which the same report knows to have finished.
template <class Report, class Visit>
void for_each_progress(const Report& report, const Visit& visit) {
  for_each_success(report.successes(), visit);
  for (const pb::Progress& progress : report.progress()) visit(progress);
}

}  // namespace towline::core
