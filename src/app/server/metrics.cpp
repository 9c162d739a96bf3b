#include "app/server/metrics.hpp"

#include "app/cli/views/wording.hpp"
#include "app/version.hpp"
#include "base/text.hpp"
#include "core/cards/fit.hpp"
#include "core/model/summaries.hpp"
#include "core/survey/survey.hpp"

namespace towline::app {
namespace {

constexpr Duration kLongestLatency = 10s;

// No label's value comes from a user, so none needs an escape.
class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("towline_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }
  void add(std::string_view ending, auto value) {
    text_ += fmt::format("{}{} {}\n", name_, ending, value);
  }
  void add_state(std::string_view state, auto value) {
    add(fmt::format(R"({{state="{}"}})", state), value);
  }
  void gauge(std::string_view name, std::string_view help, auto value) {
    begin(name, "gauge", help);
    add("", value);
  }

  void latency(std::string_view name, std::string_view help, const Histogram& histogram) {
    begin(name, "histogram", help);
    std::uint64_t below = 0;
    for (std::size_t at = 0; Histogram::kBounds.at(at) <= kLongestLatency; ++at) {
      below += histogram.counts.at(at);
      add(fmt::format(R"(_bucket{{le="{}"}})", to_seconds(Histogram::kBounds.at(at))), below);
    }
    add(R"(_bucket{le="+Inf"})", histogram.total());
    add("_sum", histogram.seconds);
    add("_count", histogram.total());
  }

  std::string take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

void expose_tasks(const pb::Census& census, const core::Chronicle& chronicle, Exposition& out) {
  out.begin("tasks", "gauge", "Tasks of the jobs that have not been forgotten.");
  for (const pb::TaskState state :
       {pb::WAITING, pb::RUNNING, pb::FINISHED, pb::FAILED, pb::CANCELED, pb::ABORTED}) {
    out.add_state(in_lower_case(name_of(state)), core::count_of(census.tasks(), state));
  }
  out.begin("attempts_total", "counter", "Attempts at tasks that have run to their end.");
  out.add_state("finished", chronicle.finished.total());
  out.add_state("failed", chronicle.failed.total());
  out.begin("jobs", "gauge", "Jobs, by whether they have tasks that wait or run.");
  out.add_state("active", census.unfinished_jobs());
  out.add_state("done", census.jobs() - census.unfinished_jobs());
}

void expose_workers(const pb::Census& census, Exposition& out) {
  out.begin("workers", "gauge", "Workers of this run.");
  out.add_state("running", census.workers() - census.reconnecting_workers() -
                               census.draining_workers() - census.benched_workers());
  out.add_state("reconnecting", census.reconnecting_workers());
  out.add_state("draining", census.draining_workers());
  out.add_state("benched", census.benched_workers());
  out.add_state("stopped", census.departed_workers() - census.lost_workers());
  out.add_state("lost", census.lost_workers());
  out.begin("cpus", "gauge", "Cpus of the workers, by whether a running task has them.");
  out.add_state("busy", census.busy_cpus());
  out.add_state("idle", std::max(census.cpus() - census.busy_cpus(), 0.0));
  out.begin("lanes", "gauge", "Network paths between the server and its workers.");
  out.add_state("up", census.lanes_up());
  out.add_state("stalled", census.lanes_stalled());
  out.add_state("down", census.lanes_down());
  out.begin("lane_recoveries_total", "counter", "Lanes to workers that have been rebuilt.");
  out.add("", census.lane_recoveries());
}

void expose_allocations(const core::State& state, Exposition& out) {
  out.begin("allocations", "gauge", "Batch jobs and instances of each allocation queue.");
  for (const pb::Panorama::Queue& row : core::tally_queues(state)) {
    const pb::Queue& queue = row.info().queue();
    const std::string manager =
        in_lower_case(pb::WorkerConfig::Manager_Name(queue.spec().manager()));
    const auto add = [&](std::string_view name, std::uint32_t count) {
      out.add(fmt::format(R"({{queue="{}",manager="{}",state="{}"}})", queue.id(), manager, name),
              count);
    };
    add("waiting", row.waiting());
    add("running", row.running());
    add("finished", row.finished());
    add("failed", row.failed());
  }
}

void expose_cards(const pb::Census& census, Exposition& out) {
  out.begin("gpus", "gauge", "GPUs of the workers.");
  for (int at = 0; at < census.cards_size(); ++at) {
    out.add_state(core::kCardStandings.at(at), census.cards(at));
  }
  out.gauge("gpu_memory_bytes", "Memory of all GPUs.", census.card_bytes());
  out.gauge("gpu_memory_used_bytes", "Of that, what their drivers report as used.",
            census.used_card_bytes());
  out.gauge("gpu_waiters", "Tasks and leases that are ready and wait for a GPU.",
            census.card_waiters());
}

}  // namespace

std::string metrics_text(const Readings& readings) {
  Exposition out;
  out.begin("build_info", "gauge", "The server's version.");
  out.add(fmt::format(R"({{version="{}"}})", kVersion), 1);
  out.gauge("start_time_seconds", "When this server process started.",
            to_seconds(readings.started_at.time_since_epoch()));
  out.latency("loop_step_seconds", "How long the server works before it looks for news again.",
              readings.loop_steps);
  out.latency("journal_sync_seconds", "How long a batch of changes takes to be on disk.",
              readings.journal_syncs);
  out.gauge("journal_failing", "1 while the journal cannot be written.",
            readings.census.trouble().empty() ? 0 : 1);
  expose_tasks(readings.census, readings.state.chronicle(), out);
  expose_workers(readings.census, out);
  expose_allocations(readings.state, out);
  expose_cards(readings.census, out);
  return out.take();
}

}  // namespace towline::app
