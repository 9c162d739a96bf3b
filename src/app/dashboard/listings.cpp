#include "app/dashboard/listings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "app/cli/views/lease_wording.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_wording.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "core/cards/fit.hpp"
#include "core/model/messages.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

using enum Column::Fit;

Cell count_cell(std::uint64_t count, Tone tone = Tone::plain) {
  return {count > 0 ? grouped(count) : "", tone};
}

Cell gauge_cell(double part, double whole, std::string text) {
  return {.text = std::move(text),
          .bar = {{Tone::busy, whole > 0 ? std::min(part / whole, 1.0) : 0}}};
}

Tone tone_of(pb::TaskState state) {
  if (state == pb::RUNNING) return Tone::busy;
  if (state == pb::FINISHED) return Tone::good;
  if (state == pb::CANCELED) return Tone::odd;
  return state == pb::FAILED || state == pb::ABORTED ? Tone::bad : Tone::waiting;
}

Cell state_cell(const pb::WorkerInfo& worker) {
  const std::string state = in_lower_case(state_of(worker));
  if (worker.has_departure()) {
    return {state, core::is_crash(worker.departure()) ? Tone::bad : Tone::faint};
  }
  const bool is_well = worker.in_contact() && !worker.is_draining() && !is_benched(worker);
  return {state, is_well ? Tone::good : Tone::warning};
}

Cell lanes_cell(const pb::WorkerInfo& worker) {
  std::map<std::string, int, std::greater<>> by_state;
  std::uint64_t recoveries = 0;
  for (const pb::WorkerInfo::Lane& lane : worker.lanes()) {
    ++by_state[lane.state()];
    recoveries += lane.recoveries();
  }
  std::vector<std::string> parts;
  parts.reserve(by_state.size() + 1);
  for (const auto& [state, count] : by_state) parts.push_back(fmt::format("{} {}", count, state));
  if (recoveries > 0) parts.push_back(fmt::format("{} rebuilt", recoveries));
  return {fmt::format("{}", fmt::join(parts, ", ")),
          by_state.size() == by_state.count("up") ? Tone::plain : Tone::warning};
}

std::string round_trip_of(const pb::WorkerInfo& worker) {
  std::int64_t longest = 0;
  for (const pb::WorkerInfo::Lane& lane : worker.lanes()) {
    if (lane.state() == "up") longest = std::max(longest, lane.round_trip());
  }
  return longest > 0 ? fmt::format("{:.1f}ms", 1000 * to_seconds(Duration{longest})) : "";
}

std::string name_allocation(pb::WorkerConfig::Manager manager, const std::string& id) {
  if (manager == pb::WorkerConfig::NO_MANAGER) return "";
  return fmt::format("{} {}", pb::WorkerConfig::Manager_Name(manager), id);
}

}  // namespace

Cell state_cell(pb::TaskState state) { return {in_lower_case(name_of(state)), tone_of(state)}; }

Cell state_cell(const pb::JobInfo& job) {
  if (job.gate().is_held() && job.counts().waiting() > 0) return {"held", Tone::warning};
  return state_cell(core::job_state(job.counts(), job.is_open()));
}

Cell progress_cell(const pb::TaskCounts& counts) {
  const auto total = static_cast<double>(std::max<std::uint64_t>(core::total(counts), 1));
  Cell cell{percent(static_cast<double>(core::total(counts) - core::unfinished(counts)), total)};
  for (const pb::TaskState state :
       {pb::FINISHED, pb::FAILED, pb::ABORTED, pb::CANCELED, pb::RUNNING}) {
    cell.bar.push_back({tone_of(state), static_cast<double>(core::count_of(counts, state)) / total,
                        state == pb::RUNNING});
  }
  return cell;
}

std::string name_holder(std::uint32_t job, bool is_lease, std::string_view name) {
  const std::string holder = fmt::format("{} {}", is_lease ? "lease" : "job", job);
  return name.empty() ? holder : fmt::format("{} ({})", holder, cells::short_name(name));
}

Sheet list_jobs(const pb::Panorama& panorama) {
  Sheet sheet{"Jobs",
              {{"ID", right},
               {"Name", clipped},
               {"State"},
               {"Progress"},
               {"Tasks", right},
               {"Running", right, 2},
               {"Failed", right, 1},
               {"Time left", right},
               {"Tasks/min", right, 4},
               {"Submitted", left, 3},
               {"Took", right, 5}},
              "No jobs yet. `towline submit` adds one.",
              panorama.census().jobs()};
  for (const pb::Panorama::Job& job : panorama.jobs()) {
    const pb::JobInfo& info = job.info();
    sheet.rows.push_back(
        {{{std::to_string(info.id())},
          {(job.is_lease() ? "lease of " : "") + info.name()},
          state_cell(info),
          progress_cell(info.counts()),
          {grouped(core::total(info.counts()))},
          count_cell(info.counts().running()),
          count_cell(info.counts().failed(), Tone::bad),
          {job.has_time_left() ? briefly(job.time_left()) : ""},
          {job.tasks_per_second() > 0 ? rounded(60 * job.tasks_per_second()) : ""},
          {.tone = Tone::faint, .time = info.submitted_at()},
          {info.ended_at() != 0 ? briefly(info.ended_at() - info.submitted_at()) : ""}},
         {info.id()}});
  }
  return sheet;
}

Sheet list_workers(const pb::Panorama& panorama) {
  Sheet sheet{"Workers",
              {{"ID", right},
               {"Host", clipped},
               {"State"},
               {"Cpus in use"},
               {"Tasks", right, 1},
               {"Lanes", clipped},
               {"Ping", right, 7},
               {"Cpu", right, 3},
               {"Memory", right, 3},
               {"Allocation", left, 4},
               {"Time left", right, 2},
               {"Joined", left, 6},
               {"Left", left, 8},
               {"Why", clipped, 5}},
              "No workers yet. `towline worker start` or `towline alloc add` brings some.",
              panorama.census().workers() + panorama.census().departed_workers()};
  for (const pb::Panorama::Worker& worker : panorama.workers()) {
    const pb::WorkerInfo& info = worker.info();
    const std::string cpus =
        fmt::format("{}/{}", rounded(worker.busy_cpus()), rounded(worker.cpus()));
    sheet.rows.push_back(
        {{{std::to_string(info.id())},
          {info.config().hostname()},
          state_cell(info),
          info.has_departure() ? Cell{} : gauge_cell(worker.busy_cpus(), worker.cpus(), cpus),
          {info.has_departure() ? "" : grouped(info.running_tasks())},
          lanes_cell(info),
          {round_trip_of(info)},
          {worker.has_cpu_percent() ? percent(worker.cpu_percent(), 100) : ""},
          {worker.has_memory_percent() ? percent(worker.memory_percent(), 100) : ""},
          {name_allocation(info.config().manager(), info.config().manager_job())},
          {info.has_time_left() ? briefly(info.time_left()) : ""},
          {.tone = Tone::faint, .time = info.joined_at()},
          {.tone = Tone::faint, .time = info.left_at()},
          {is_benched(info) ? info.bench().why() : "", Tone::warning}}});
  }
  return sheet;
}

Sheet list_cards(const pb::Panorama& panorama) {
  Sheet sheet{"GPUs",
              {{"Host", clipped},
               {"Card"},
               {"Model", clipped, 2},
               {"State"},
               {"Memory", left, 1},
               {.heading = "Used by", .fit = wrapped, .names_subject = true}},
              "No worker has a GPU."};
  for (const std::uint32_t count : panorama.census().cards()) sheet.total += count;
  for (const pb::CardInfo& info : panorama.cards()) {
    const core::CardStanding standing =
        core::standing_of(info.card(), info.state(), info.has_cordon());
    Tone tone = standing == core::CardStanding::held ? Tone::busy : Tone::warning;
    if (standing == core::CardStanding::free) tone = Tone::good;
    const auto used = static_cast<double>(info.state().used());
    const auto memory = static_cast<double>(info.card().memory());
    const std::string gibibytes =
        fmt::format("{:.0f}/{:.0f}G", used / (1U << 30U), memory / (1U << 30U));
    sheet.rows.push_back(
        {{{info.host()},
          {info.card().name()},
          {info.card().model()},
          {std::string{standing_of(info)}, tone},
          memory > 0 ? gauge_cell(used, memory, gibibytes) : Cell{},
          {fmt::format("{}", fmt::join(users_of(info), "\n"))}},
         {info.state().holders().empty() ? 0 : info.state().holders(0).attempt().job()}});
  }
  return sheet;
}

Sheet list_tenures(const pb::Panorama& panorama) {
  Sheet sheet{"GPUs",
              {{"Host", clipped},
               {"Card"},
               {.heading = "Last held by", .fit = clipped, .names_subject = true},
               {"Since"},
               {"Until"}},
              "No GPU has been used in the last day."};
  for (const pb::Panorama::CardDay& day : panorama.card_days()) {
    const pb::CardTenures& card = day.past();
    if (card.tenures().empty()) continue;
    const pb::Tenure& last = *card.tenures().rbegin();
    sheet.rows.push_back({{{card.host()},
                           {card.card()},
                           {name_holder(last.job(), last.is_lease(), last.name())},
                           {.time = last.since()},
                           {.time = last.until()}},
                          {last.job()}});
  }
  return sheet;
}

Sheet list_waiters(const pb::Panorama& panorama) {
  Sheet sheet{"Waiting for a GPU",
              {{"Who", clipped}, {"Tasks", right}, {"Asks for", wrapped}, {"Why", wrapped}},
              "Nobody."};
  std::uint64_t others = panorama.census().card_waiters();
  for (const pb::Panorama::Waiter& waiter : panorama.waiters()) {
    others -= std::min(others, waiter.tasks());
    const std::string terms = describe_terms(waiter.terms());
    sheet.rows.push_back(
        {{{name_holder(waiter.job(), waiter.who().is_lease(), waiter.who().name())},
          {grouped(waiter.tasks())},
          {waiter.terms().count() > 0 ? terms : std::string{trim(waiter.needs() + "\n" + terms)}},
          {waiter.why()}},
         {waiter.job()}});
  }
  if (others > 0) sheet.note = "and " + counted(others, "more task");
  return sheet;
}

Sheet list_queues(const pb::Panorama& panorama) {
  Sheet sheet{"Allocation queues",
              {{"ID", right},
               {"Name", clipped},
               {"Manager"},
               {"Queued", right},
               {"Running", right},
               {"Ended", right, 1},
               {"Failed", right},
               {"Status", wrapped}},
              "No queues. `towline alloc add` gets machines from Slurm, PBS or EC2."};
  for (const pb::Panorama::Queue& row : panorama.queues()) {
    const pb::QueueInfo& info = row.info();
    std::string status = info.queue().is_paused() ? "it is paused" : "";
    if (!info.status().empty()) status = "it " + info.status();
    if (info.is_in_trouble() && !status.contains(info.last_error())) {
      status += "\n" + info.last_error();
    }
    sheet.rows.push_back({{{std::to_string(info.queue().id())},
                           {info.queue().spec().name()},
                           {pb::WorkerConfig::Manager_Name(info.queue().spec().manager())},
                           {grouped(row.waiting())},
                           {grouped(row.running())},
                           {grouped(row.finished())},
                           count_cell(row.failed(), Tone::bad),
                           {status, info.is_in_trouble() ? Tone::bad : Tone::plain}}});
  }
  return sheet;
}

Sheet list_failures(const pb::Panorama& panorama) {
  Sheet sheet{"Recent failures",
              {{"Time"},
               {.heading = "Task", .names_subject = true},
               {"Job", clipped, 1},
               {"Host", clipped, 2},
               {"Error", clipped}},
              "No task has failed."};
  for (const std::uint64_t count : panorama.charts().durations().failed()) sheet.total += count;
  for (const pb::Failure& failure : panorama.failures()) {
    const pb::Attempt& attempt = failure.attempt();
    std::string error{trim(failure.error())};
    std::ranges::replace(error, '\n', ' ');
    sheet.rows.push_back(
        {{{.tone = Tone::faint, .time = failure.time()},
          {fmt::format("{}@{}", attempt.job(), attempt.task())},
          {failure.job_name()},
          {failure.host()},
          failure.is_retried() ? Cell{"retried: " + error, Tone::warning} : Cell{error, Tone::bad}},
         {attempt.job(), attempt.task()}});
  }
  return sheet;
}

Sheet list_accounts(const pb::Panorama& panorama) {
  Sheet sheet{"Core-hours per allocation",
              {{"Allocation", clipped},
               {"Workers", right},
               {"From"},
               {"Until"},
               {"Used", right},
               {"Idle", right},
               {"Utilization"}},
              "No worker was there in this time."};
  for (const pb::Panorama::Account& account : panorama.accounts()) {
    std::string name = name_allocation(account.manager(), account.name());
    if (name.empty()) name = account.name().empty() ? "all others" : "none, on " + account.name();
    const double offered = account.used_seconds() + account.idle_seconds();
    sheet.rows.push_back(
        {{{name},
          {grouped(account.workers())},
          {.tone = Tone::faint, .time = account.since()},
          {.tone = Tone::faint, .time = account.until()},
          {in_hours(account.used_seconds())},
          {in_hours(account.idle_seconds())},
          gauge_cell(account.used_seconds(), offered, percent(account.used_seconds(), offered))}});
  }
  return sheet;
}

}  // namespace towline::app
