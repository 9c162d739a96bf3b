#include "app/cli/views/table_cells.hpp"

#include <fmt/ranges.h>

#include <set>

#include "app/cli/views/wording.hpp"
#include "base/containers.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/model/summaries.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app::cells {
namespace {

constexpr std::size_t kWrapBytes = 80;

std::string hostname_of(std::uint32_t worker, const Hostnames& hosts) {
  const std::string* name = find_in(hosts, worker);
  return name != nullptr ? *name : "";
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

Text job_state(const pb::TaskCounts& counts) {
  if (core::total(counts) <= 1) return colored(core::job_state(counts));
  Text text = progress_bar(counts);
  for (const pb::TaskState state :
       {pb::RUNNING, pb::FAILED, pb::FINISHED, pb::CANCELED, pb::WAITING}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) text += Text{"\n"} + colored(state) + fmt::format(" ({})", count);
  }
  return text;
}

std::string workers(const pb::JobInfo& job, const Hostnames& hosts) {
  std::set<std::string> names;
  for (const std::uint32_t id : job.workers()) names.insert(hostname_of(id, hosts));
  if (names.size() <= 2) return fmt::format("{}", fmt::join(names, ","));
  return fmt::format("{},{}, … ({} total)", *names.begin(), *std::next(names.begin()),
                     names.size());
}

std::string worker(const pb::TaskInfo& task, const Hostnames& hosts) {
  return task.started_at() == 0 ? "" : hostname_of(task.worker(), hosts);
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
  return task.cpus() == 0 ? "cpus: all" : fmt::format("cpus: {} compact", task.cpus());
}

std::string crash_limit(const pb::TaskSpec& task) {
  return task.crash_limit() == 0 ? "unlimited" : std::to_string(task.crash_limit());
}

std::string sink(const pb::Sink& sink) {
  if (sink.kind() == pb::Sink::FILE) return sink.path();
  return sink.kind() == pb::Sink::RELAY ? "<Terminal>" : "<None>";
}

}  // namespace towline::app::cells
