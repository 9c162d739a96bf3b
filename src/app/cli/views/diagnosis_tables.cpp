#include "app/cli/views/diagnosis_tables.hpp"

#include <fmt/ranges.h>

#include "app/cli/views/policy_wording.hpp"
#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/wording.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/client/job_stats.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

// "Job 3 (sweep): 90 waiting, 10 running".
std::string headline(const pb::JobInfo& job) {
  std::vector<std::string> parts;
  for (const pb::TaskState state :
       {pb::WAITING, pb::RUNNING, pb::FINISHED, pb::FAILED, pb::ABORTED, pb::CANCELED}) {
    const std::uint64_t count = core::count_of(job.counts(), state);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, in_lower_case(name_of(state))));
  }
  if (parts.empty()) parts.emplace_back("no tasks");
  const std::string name =
      job.name().empty() ? "" : fmt::format(" ({})", cells::short_name(job.name()));
  return fmt::format("Job {}{}: {}", job.id(), name, fmt::join(parts, ", "));
}

std::string why_nothing_waits(const pb::Reply::Reasons& answer) {
  const pb::JobInfo& job = answer.job();
  const std::uint32_t id = job.id();
  if (job.counts().running() > 0) return "Nothing waits.";
  if (!answer.why_aborted().empty()) {
    return fmt::format("It was aborted, because {}.", answer.why_aborted());
  }
  if (job.gate().aborted_by() != 0) {
    return fmt::format("It was aborted; `towline job retry {}` runs it.", id);
  }
  if (job.is_open()) {
    return fmt::format("It is open for more tasks; `towline job close {}` ends it.", id);
  }
  if (job.counts().failed() == 0) return "It has ended.";
  return fmt::format("It has ended; `towline job stats {}` says why tasks failed.", id);
}

std::string standing(const pb::JobInfo& job, const pb::TaskInfo& task) {
  switch (task.state()) {
    case pb::RUNNING:
      return fmt::format("is running on worker {}.", task.worker());
    case pb::FINISHED:
      return "has finished.";
    case pb::FAILED:
      return "has failed: " + core::explain(task.failure());
    case pb::CANCELED:
      return "was canceled.";
    case pb::ABORTED:
      if (job.gate().aborted_by() == 0) {
        return "was aborted, by a task that it depends on or by --max-fails.";
      }
      return fmt::format("was aborted, because job {} did not finish.", job.gate().aborted_by());
    default:
      return "waits:";
  }
}

std::string seconds_in_words(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f}s", seconds, seconds < 1 ? 3 : 1);
  return format_roughly(
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>{seconds}));
}

std::string bytes_in_words(double bytes) {
  return core::format_memory(static_cast<std::uint64_t>(bytes));
}
std::string percent(double share) { return fmt::format("{:.0f}%", share * 100); }

void print_usage(Console& console, const core::JobStats& stats) {
  Table table{{"", ">Min", ">Median", ">90%", ">Max", ">Total"}};
  const auto add = [&](std::string_view label, const core::Sample& sample, auto* in_words) {
    if (sample.values.empty()) return;
    table.add({label, in_words(sample.quantile(0)), in_words(sample.quantile(0.5)),
               in_words(sample.quantile(0.9)), in_words(sample.quantile(1)),
               in_words == seconds_in_words ? in_words(sample.sum()) : ""});
  };
  add("Wall time", stats.wall_seconds, seconds_in_words);
  add("  of the limit", stats.share_of_time_limit, percent);
  add("CPU time", stats.cpu_seconds, seconds_in_words);
  add("Peak memory", stats.peak_bytes, bytes_in_words);
  add("  of the request", stats.share_of_memory, percent);
  table.print(console);
  if (const auto efficiency = stats.cpu_efficiency()) {
    console.line(
        fmt::format("The tasks used {} of the cpu time that they reserved.", percent(*efficiency)));
  }
}

void print_failures(Console& console, const core::JobStats& stats) {
  constexpr std::size_t kCauses = 10;
  const std::size_t shown = std::min(stats.failures.size(), kCauses);
  Table table{{">Failed", "Cause", "Tasks"}};
  for (const core::JobStats::Cause& cause : std::span{stats.failures}.first(shown)) {
    table.add({std::to_string(cause.tasks.size()), head(cause.text, 200), abridged(cause.tasks)});
  }
  table.print(console);
  if (shown < stats.failures.size()) {
    console.line(fmt::format("and {}; --output-mode=json gives all",
                             counted(stats.failures.size() - shown, "rarer cause")));
  }
}

}  // namespace

void print_reasons(Console& console, const pb::Reply::Reasons& answer) {
  const pb::JobInfo& job = answer.job();
  console.line(answer.has_task() ? fmt::format("Task {}.{} {}", job.id(), answer.task().id(),
                                               standing(job, answer.task()))
                                 : headline(job));
  for (const pb::Reason& reason : answer.reasons()) {
    const std::string who = answer.has_task() ? "" : counted(reason.tasks(), "task") + ": ";
    console.line(fmt::format("  {}{}", who, reason.text()));
  }
  if (!answer.has_task() && answer.reasons().empty()) {
    console.line("  " + why_nothing_waits(answer));
  }
}

void print_stats(Console& console, const core::JobStats& stats) {
  console.line(headline(stats.job));
  if (stats.wall_seconds.values.empty()) {
    console.line("No task has run to its end.");
  } else {
    print_usage(console, stats);
  }
  std::vector<std::string> earlier;
  earlier.reserve(stats.earlier_attempts.size());
  for (const auto& [sequel, count] : stats.earlier_attempts) {
    earlier.push_back(fmt::format("{} {}", count, name_of(sequel)));
  }
  if (!earlier.empty()) {
    console.line(fmt::format("Earlier attempts took {}: {}.",
                             seconds_in_words(stats.earlier_seconds), fmt::join(earlier, ", ")));
  }
  if (!stats.failures.empty()) print_failures(console, stats);
}

}  // namespace towline::app
