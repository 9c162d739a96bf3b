#include "app/cli/views/worker_tables.hpp"

#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_wording.hpp"
#include "base/duration.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"

namespace towline::app {
namespace {

using std::to_string;

Text state(const pb::WorkerInfo& worker) {
  if (!worker.has_departure()) {
    return {state_of(worker), state_of(worker) == "RUNNING" ? Color::green : Color::yellow};
  }
  const bool is_lost =
      worker.departure() == pb::CONNECTION_LOST || worker.departure() == pb::HEARTBEAT_LOST;
  return {state_of(worker), is_lost ? Color::red : Color::magenta};
}

std::string_view manager(const pb::WorkerConfig& config) {
  if (config.manager() == pb::WorkerConfig::NO_MANAGER) return "None";
  if (config.manager() == pb::WorkerConfig::EC2) return "EC2";
  return config.manager() == pb::WorkerConfig::PBS ? "PBS" : "SLURM";
}

std::string manager_job(const pb::WorkerConfig& config) {
  return config.manager() == pb::WorkerConfig::NO_MANAGER ? "N/A" : config.manager_job();
}

std::string duration_if(bool is_set, std::int64_t ns) {
  return is_set ? format_duration(Duration{ns}) : "None";
}

std::string last_started(const pb::WorkerInfo& worker) {
  if (!worker.has_last_started()) return "";
  const pb::Progress& last = worker.last_started();
  return fmt::format("{}@{}; Time: \"{}\"", last.attempt().job(), last.attempt().task(),
                     timestamp(last.started_at()));
}

std::string load(const pb::WorkerInfo& worker) {
  if (worker.node() != pb::WorkerInfo::SINGLE) {
    return fmt::format("running multinode task; {} node",
                       worker.node() == pb::WorkerInfo::MAIN ? "main" : "secondary");
  }
  std::string text = fmt::format("assigned tasks: {}", worker.assigned_tasks());
  if (worker.running_tasks() > 0) {
    text += fmt::format("; running tasks: {}", worker.running_tasks());
  }
  return worker.is_reserved() ? text + "; reserved for a task that waits" : text;
}

std::string size(std::uint64_t bytes) {
  if (bytes < 2048) return fmt::format("{} B", bytes);
  double scaled = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (scaled < 2048) return fmt::format("{:.2f} {}", scaled, unit);
    scaled /= 1024;
  }
  return fmt::format("{:.2f} GiB", scaled);
}

std::string lanes(const pb::WorkerInfo& worker) {
  std::string lines;
  for (const pb::WorkerInfo::Lane& lane : worker.lanes()) {
    const double milliseconds = to_seconds(Duration{lane.round_trip()}) * 1000;
    lines += fmt::format("{}{} - {}: {}; round trip {}; sent {}; received {}; recoveries {}",
                         lines.empty() ? "" : "\n", lane.local(), lane.remote(), lane.state(),
                         milliseconds > 0 ? fmt::format("{:.2f} ms", milliseconds) : "unknown",
                         size(lane.bytes_sent()), size(lane.bytes_received()), lane.recoveries());
  }
  return lines;
}

std::string bench(const pb::WorkerInfo& worker) {
  return fmt::format("until {}, because {}", cells::local_date(worker.bench().until()),
                     worker.bench().why());
}

Table record(const pb::WorkerInfo& worker, bool with_load) {
  const pb::WorkerConfig& config = worker.config();
  Table table;
  table.field("Worker", to_string(worker.id()));
  table.field("State", state(worker));
  table.field("Hostname", config.hostname());
  table.field("Started", fmt::format("\"{}\"", timestamp(worker.joined_at())));
  table.field("Data provider", listen_address(config));
  table.field("Working directory", config.work_dir());
  table.field("Heartbeat", cells::duration_or_none(config.heartbeat()));
  table.field("Idle timeout", duration_if(config.has_idle_timeout(), config.idle_timeout()));
  table.field("Overview interval", cells::duration_or_none(config.overview_interval()));
  table.field("Resources", hardware_in_lines(core::hardware_of(config)));
  table.field("Time Limit", duration_if(config.has_time_limit(), config.time_limit()));
  table.field("Process pid", to_string(config.pid()));
  table.field("Group", config.group());
  table.field("Manager", manager(config));
  table.field("Manager Job ID", manager_job(config));
  table.field("Last task started", last_started(worker));
  if (with_load && !worker.has_departure()) table.field("Runtime Info", load(worker));
  table.field("On server lost", name_of(config.on_server_lost()));
  table.field("Reconnect timeout", cells::duration_or_none(config.reconnect_timeout()));
  if (is_benched(worker)) table.field("Benched", bench(worker));
  if (worker.lanes_size() > 0) table.field("Lanes", lanes(worker));
  if (config.no_shared_disk()) {
    table.field("Input cache", size(config.input_cache_bytes()));
    table.field("Inputs received", size(worker.files().input_bytes()));
    table.field("Outputs sent", size(worker.files().output_bytes()));
  }
  return table;
}

std::string sizes(const core::StreamSummary::Sizes& bytes) {
  return fmt::format("{} / {}", size(bytes[0]), size(bytes[1]));
}

}  // namespace

void print_worker_list(Console& console, View::Workers workers) {
  Table table{{">ID", "State", "Hostname", "Resources", "Manager", "Manager Job ID"}};
  for (const pb::WorkerInfo& worker : workers) {
    const pb::WorkerConfig& config = worker.config();
    table.add({to_string(worker.id()), state(worker), config.hostname(),
               hardware_in_a_line(core::hardware_of(config)), manager(config),
               manager_job(config)});
  }
  table.print(console);
  for (const pb::WorkerInfo& worker : workers) {
    if (is_benched(worker)) {
      console.line(fmt::format("Worker {} is benched {}", worker.id(), bench(worker)));
    }
  }
}

void print_worker_records(Console& console, View::Workers workers, bool with_load) {
  for (const pb::WorkerInfo& worker : workers) {
    if (&worker != workers.data()) console.line("");
    record(worker, with_load).print(console);
  }
}

void print_hardware(Console& console, const pb::Hardware& hardware) {
  console.line(fmt::format("Summary:\n{}\n\nFull Description:", hardware_in_lines(hardware)));
  for (const pb::Resource& resource : hardware.resources()) {
    console.line(fmt::format("{}: {}", resource.name(), core::definition_of(resource)));
  }
}

void print_stream_summary(Console& console, const std::string& path,
                          const core::StreamSummary& summary) {
  Table table;
  table.field("Path", path);
  table.field("Files", to_string(summary.files));
  table.field("Jobs", to_string(summary.jobs));
  table.field("Tasks", to_string(summary.tasks));
  table.field("Opened streams", to_string(summary.open));
  table.field("Stdout/stderr size", sizes(summary.bytes));
  table.field("Superseded streams", to_string(summary.superseded));
  table.field("Superseded stdout/stderr size", sizes(summary.superseded_bytes));
  table.print(console);
}

}  // namespace towline::app
