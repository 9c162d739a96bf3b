#include "app/dashboard/pages.hpp"

#include <algorithm>
#include <numeric>

#include "app/dashboard/closeups.hpp"
#include "app/dashboard/listings.hpp"
#include "base/text.hpp"
#include "core/cards/fit.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kRowsOnOverview = 8;

Figure failed_figure(std::uint64_t failed, std::string note) {
  return {"Failed", grouped(failed), std::move(note), failed > 0 ? Tone::bad : Tone::plain};
}

Figure workers_figure(const pb::Census& census) {
  Figure figure{"Workers", grouped(census.workers())};
  for (const auto& [count, what] :
       {std::pair{census.reconnecting_workers(), " reconnecting"},
        std::pair{census.benched_workers(), " benched"},
        std::pair{census.lanes_stalled() + census.lanes_down(), " lanes out"}}) {
    if (count > 0) return {figure.label, figure.value, grouped(count) + what, Tone::warning};
  }
  if (census.departed_workers() > 0) figure.note = grouped(census.departed_workers()) + " gone";
  return figure;
}

std::vector<Figure> figures_of(const pb::Census& census) {
  const pb::TaskCounts& tasks = census.tasks();
  const std::uint64_t given_up = tasks.canceled() + tasks.aborted();
  std::vector<Figure> figures{
      {"Finished", grouped(tasks.finished()), "of " + grouped(core::total(tasks))},
      {"Running", grouped(tasks.running()), grouped(tasks.waiting()) + " waiting"},
      failed_figure(tasks.failed(), given_up > 0 ? "and " + grouped(given_up) + " called off" : ""),
      workers_figure(census),
      {"Cpus busy", percent(census.busy_cpus(), census.cpus()),
       fmt::format("{} of {}", rounded(census.busy_cpus()), rounded(census.cpus()))}};
  const std::uint64_t cards = std::reduce(census.cards().begin(), census.cards().end());
  if (cards > 0) {
    figures.push_back({"GPUs free",
                       fmt::format("{} of {}", census.cards(raw(core::CardStanding::free)), cards),
                       grouped(census.card_waiters()) + " waiting"});
  }
  return figures;
}

std::vector<Sheet> sheets_of(Tab tab, const pb::Panorama& panorama) {
  switch (tab) {
    case Tab::jobs:
      return {list_jobs(panorama)};
    case Tab::workers:
      return {list_workers(panorama)};
    case Tab::gpus:
      return {panorama.is_live() ? list_cards(panorama) : list_tenures(panorama),
              list_waiters(panorama)};
    case Tab::queues:
      return {list_queues(panorama)};
    case Tab::failures:
      return {list_failures(panorama)};
    case Tab::overview:
      break;
  }
  std::vector<Sheet> sheets{list_jobs(panorama), list_workers(panorama)};
  for (const Sheet& sheet :
       {list_failures(panorama), list_cards(panorama), list_queues(panorama)}) {
    if (!sheet.rows.empty()) sheets.push_back(sheet);
  }
  return sheets;
}

}  // namespace

Result<Subject> parse_subject(std::string_view text) {
  const std::size_t mark = text.find_first_of(".@");
  const bool has_task = mark != std::string_view::npos;
  const Subject subject{parse_uint(text.substr(0, mark)).value_or(0),
                        has_task ? parse_uint(text.substr(mark + 1)) : std::nullopt};
  if (subject.job != 0 && has_task == subject.task.has_value()) return subject;
  return fail("'{}' is neither a job, like 3, nor a task, like 3.17", text);
}

pb::Survey survey_for(const Route& route) {
  pb::Survey survey;
  survey.set_with_card_days(route.shows(Tab::gpus));
  survey.set_job(route.subject.job);
  if (route.subject.task) survey.set_task(*route.subject.task);
  return survey;
}

Page page_for(const Route& route, const pb::Panorama& panorama, Outputs& outputs) {
  Page page;
  if (route.subject.task) {
    page.sheets = describe_task(panorama, outputs.of(panorama));
  } else {
    page.sheets = route.subject.job != 0 ? describe_job(panorama) : sheets_of(route.tab, panorama);
  }
  const bool is_overview = route.shows(Tab::overview);
  if (is_overview) page.figures = figures_of(panorama.census());
  for (Sheet& sheet : page.sheets) sheet.keep_rows(is_overview ? kRowsOnOverview : SIZE_MAX);
  return page;
}

Page report_page(const pb::Panorama& panorama) {
  double used = 0;
  double idle = 0;
  std::uint64_t workers = 0;
  for (const pb::Panorama::Account& account : panorama.accounts()) {
    used += account.used_seconds();
    idle += account.idle_seconds();
    workers += account.workers();
  }
  // These count forgotten jobs too.
  const auto sum = [](const auto& counts) { return std::reduce(counts.begin(), counts.end()); };
  const pb::Durations& attempts = panorama.charts().durations();
  Page page{{{"Finished", grouped(sum(attempts.finished())), "tasks in the whole run"},
             failed_figure(sum(attempts.failed()), "attempts in the whole run"),
             {"Workers", grouped(workers)},
             {"Core-hours used", in_hours(used), percent(used, used + idle) + " of all"},
             {"Core-hours idle", in_hours(idle)}},
            {list_accounts(panorama)}};
  for (const Sheet& sheet : {list_jobs(panorama), list_failures(panorama), list_queues(panorama)}) {
    if (!sheet.rows.empty()) page.sheets.push_back(sheet);
  }
  for (Sheet& sheet : page.sheets) sheet.keep_rows(SIZE_MAX);
  return page;
}

}  // namespace towline::app
