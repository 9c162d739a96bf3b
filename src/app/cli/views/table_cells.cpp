#include "app/cli/views/table_cells.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "app/cli/views/lease_wording.hpp"
#include "app/cli/views/wording.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app::cells {
namespace {

constexpr std::size_t kWrapBytes = 80;
constexpr std::uint64_t kMostIdsSpelledOut = 1000;

// Neighbours are joined, and ranges with a step are spelled out unless they are long.
std::vector<IdRange> merged(const std::vector<IdRange>& ranges) {
  std::vector<IdRange> plain;
  for (const IdRange& range : ranges) {
    if (range.step == 1 || range.size() > kMostIdsSpelledOut) {
      plain.push_back(range);
      continue;
    }
    for (std::uint64_t id = range.first; id <= range.last; id += range.step) {
      plain.push_back({static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(id)});
    }
  }
  std::ranges::sort(plain, {}, &IdRange::first);
  std::vector<IdRange> joined;
  for (const IdRange& range : plain) {
    if (!joined.empty() && joined.back().step == 1 && range.step == 1 &&
        joined.back().last + 1 == range.first) {
      joined.back().last = range.last;
    } else {
      joined.push_back(range);
    }
  }
  return joined;
}

std::string describe(const pb::Variant& variant) {
  std::vector<std::string> lines;
  if (variant.nodes() > 0) lines.push_back(fmt::format("nodes: {}", variant.nodes()));
  for (const pb::Need& need : variant.needs()) {
    lines.push_back(fmt::format("{}: {}", need.resource(), core::describe(need)));
  }
  if (variant.weight() != kUnit) {
    lines.push_back(fmt::format("[weight: {}]", format_amount(variant.weight())));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

std::string utc_date(std::int64_t unix_ns) {
  return io::format_utc(from_unix_ns(unix_ns), "%F %T UTC");
}

std::string local_date(std::int64_t unix_ns) {
  return unix_ns == 0 ? "" : io::format_local(from_unix_ns(unix_ns), "%d.%m.%Y %T");
}

std::string duration_or_none(std::int64_t ns) {
  return ns == 0 ? "None" : format_duration(Duration{ns});
}

std::string makespan(std::int64_t started_ns, std::int64_t ended_ns) {
  if (started_ns == 0) return "";
  return format_roughly((ended_ns != 0 ? from_unix_ns(ended_ns) : io::now().wall) -
                        from_unix_ns(started_ns));
}

std::string short_name(std::string_view name) {
  return name.size() <= 50 ? std::string{name}
                           : fmt::format("{}...{}", head(name, 24), tail(name, 23));
}

Text job_state(const pb::JobInfo& job) {
  const pb::TaskCounts& counts = job.counts();
  if (core::total(counts) == 1) return colored(core::job_state(counts, job.is_open()));
  Text text = progress_bar(counts);
  for (const pb::TaskState state :
       {pb::RUNNING, pb::FAILED, pb::FINISHED, pb::CANCELED, pb::WAITING, pb::ABORTED}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) text += Text{"\n"} + colored(state) + fmt::format(" ({})", count);
  }
  return text;
}

std::string tasks(const std::vector<pb::SubmitInfo>& submits) {
  std::vector<IdRange> ranges;
  for (const pb::SubmitInfo& submit : submits) {
    for (const pb::IdRange& range : submit.ids()) {
      ranges.push_back({range.first(), range.last(), std::max(range.step(), 1U)});
    }
  }
  if (ranges.empty()) return "0";
  if (submits.size() > 1 || submits.front().is_graph()) ranges = merged(ranges);
  std::uint64_t count = 0;
  std::vector<std::string> parts;
  for (const IdRange& range : ranges) {
    count += range.size();
    parts.push_back(IdSet::of({range}).value_or(IdSet{}).to_string());
  }
  return fmt::format("{}; Ids: {}", count, fmt::join(parts, ","));
}

std::string workers(const pb::JobInfo& job, const Hostnames& hosts) {
  std::set<std::string> names;
  for (const std::uint32_t id : job.workers()) names.insert(hosts(id));
  if (names.size() <= 2) return fmt::format("{}", fmt::join(names, ","));
  return fmt::format("{},{}, … ({} total)", *names.begin(), *std::next(names.begin()),
                     names.size());
}

std::string worker(const pb::TaskInfo& task, const Hostnames& hosts) {
  if (task.started_at() == 0) return "";
  std::string names = hosts(task.worker());
  for (const std::uint32_t other : task.other_workers()) names += "\n" + hosts(other);
  return names;
}

std::string command(const pb::TaskSpec& task) {
  std::vector<std::string> lines;
  for (const std::string& arg : shown_args(task)) {
    const std::string shown = printable(arg);
    for (std::string_view rest : split(shown, '\n')) {
      do {
        rest.remove_prefix(lines.emplace_back(head(rest, kWrapBytes)).size());
      } while (!rest.empty());
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string environment(const pb::TaskSpec& task) {
  std::map<std::string, std::string> lines;
  for (const pb::Variable& variable : task.env()) {
    if (!variable.name().starts_with("HQ_")) {
      lines[variable.name()] = variable.name() + "=" + variable.value();
    }
  }
  std::string text;
  for (const auto& [name, line] : lines) text += (text.empty() ? "" : "\n") + line;
  return text;
}

std::string request(const pb::TaskSpec& task) {
  const core::Variants variants = core::variants_of(task);
  const std::string terms = describe_terms(task.terms());
  if (variants.size() == 1) {
    const std::string needs = describe(variants.front());
    return needs + (needs.empty() || terms.empty() ? "" : "\n") + terms;
  }
  std::vector<std::string> blocks;
  for (const pb::Variant& variant : variants) {
    blocks.push_back(fmt::format("# Variant {}\n{}", blocks.size() + 1, describe(variant)));
  }
  if (!terms.empty()) blocks.push_back(terms);
  return fmt::format("{}", fmt::join(blocks, "\n\n"));
}

std::string_view pin(const pb::TaskSpec& task) {
  if (task.pin() == pb::TaskSpec::UNPINNED) return "none";
  return task.pin() == pb::TaskSpec::TASKSET ? "taskset" : "omp";
}

std::string crash_limit(const pb::TaskSpec& task) {
  if (task.never_restart()) return "never-restart";
  return task.crash_limit() == 0 ? "unlimited" : std::to_string(task.crash_limit());
}

std::string sink(const pb::Sink& sink) {
  if (sink.kind() == pb::Sink::FILE) return sink.path();
  if (sink.kind() == pb::Sink::STREAM) return "<Stream>";
  return sink.kind() == pb::Sink::RELAY ? "<Terminal>" : "<None>";
}

}  // namespace towline::app::cells
