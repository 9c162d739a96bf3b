#include "app/dashboard/closeups.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "app/cli/views/policy_wording.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/wording.hpp"
#include "app/dashboard/listings.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

using enum Column::Fit;
using Closeup = pb::Panorama::Closeup;

Sheet record_of(std::string title, std::initializer_list<std::pair<std::string, Cell>> fields) {
  Sheet sheet{std::move(title), {{}, {.fit = wrapped}}};
  for (const auto& [label, value] : fields) {
    if (!value.is_empty()) sheet.rows.push_back({{{label, Tone::faint}, value}});
  }
  return sheet;
}

std::string command_line_of(const pb::TaskSpec& spec) {
  std::vector<std::string> words = shown_args(spec);
  for (std::string& word : words) word = quoted_for_shell(word);
  return fmt::format("{}", fmt::join(words, " "));
}

std::string counts_in_words(const pb::TaskCounts& counts) {
  std::vector<std::string> parts;
  for (const pb::TaskState state :
       {pb::FINISHED, pb::FAILED, pb::ABORTED, pb::CANCELED, pb::RUNNING, pb::WAITING}) {
    const std::uint64_t count = core::count_of(counts, state);
    if (count > 0) parts.push_back(grouped(count) + " " + state_cell(state).text);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string time_run(const auto& attempt, std::int64_t now) {
  if (attempt.started_at() == 0) return "";
  return briefly((attempt.ended_at() != 0 ? attempt.ended_at() : now) - attempt.started_at());
}

std::string error_of(const pb::TaskInfo& task) {
  return task.state() == pb::FAILED ? std::string{trim(core::explain(task.failure()))} : "";
}

std::string name_worker(std::uint32_t id, const std::string& host) {
  return id == 0 ? "" : fmt::format("{} ({})", id, host);
}

std::string usage_in_words(const pb::TaskInfo& task) {
  if (!task.has_usage()) return "";
  return fmt::format("{}s of cpu, {} at the peak", rounded(task.usage().cpu_seconds()),
                     core::format_memory(std::uint64_t{task.usage().peak_kib()} << 10U));
}

void add_reasons(const Closeup& closeup, bool of_one_task, std::vector<Sheet>& sheets) {
  if (closeup.reasons().empty()) return;
  Sheet& sheet = sheets.emplace_back(Sheet{"Why it waits", {{.fit = wrapped}}});
  for (const pb::Reason& reason : closeup.reasons()) {
    const bool is_counted = !of_one_task && reason.tasks() > 0;
    sheet.rows.push_back(
        {{{(is_counted ? grouped(reason.tasks()) + (reason.tasks() == 1 ? " task: " : " tasks: ")
                       : "") +
           reason.text()}}});
  }
}

Sheet list_tasks(const pb::Panorama& panorama) {
  const Closeup& closeup = panorama.closeup();
  Sheet sheet{"Tasks",
              {{"ID", right},
               {"State"},
               {"Worker", clipped},
               {"Started", left, 1},
               {"Ran for", right},
               {"Error", clipped}},
              "It has none yet.",
              core::total(closeup.job().info().counts())};
  for (int at = 0; at < std::min(closeup.tasks_size(), closeup.hosts_size()); ++at) {
    const pb::TaskInfo& task = closeup.tasks(at);
    std::string error = error_of(task);
    std::ranges::replace(error, '\n', ' ');
    sheet.rows.push_back({{{std::to_string(task.id())},
                           state_cell(task.state()),
                           {name_worker(task.worker(), closeup.hosts(at))},
                           {.tone = Tone::faint, .time = task.started_at()},
                           {time_run(task, panorama.taken_at())},
                           {error, Tone::bad}},
                          {closeup.job().info().id(), task.id()}});
  }
  return sheet;
}

Sheet list_attempts(const pb::TaskInfo& task) {
  Sheet sheet{"Earlier attempts",
              {{"No.", right},
               {"Worker", right},
               {"Started", left, 1},
               {"Ran for", right},
               {"Ending", wrapped},
               {"Then"}}};
  for (const pb::PastAttempt& attempt : task.reruns().past()) {
    sheet.rows.push_back({{{std::to_string(attempt.instance())},
                           {std::to_string(attempt.worker())},
                           {.tone = Tone::faint, .time = attempt.started_at()},
                           {time_run(attempt, attempt.started_at())},
                           {describe_ending(attempt)},
                           {std::string{name_of(attempt.sequel())}}}});
  }
  return sheet;
}

std::string without_styles(std::string_view output) {
  std::string text;
  for (std::size_t at = 0; at < output.size(); ++at) {
    const std::size_t end = output.substr(at).starts_with("\x1b[")
                                ? output.find_first_not_of("0123456789;", at + 2)
                                : output.size();
    if (end < output.size() && (output[end] == 'm' || output[end] == 'K')) {
      at = end;
    } else {
      text += output[at];
    }
  }
  return text;
}

// As a terminal would have left it: a progress bar that redraws itself shows its last state.
std::string as_it_looked(std::string_view output) {
  constexpr std::size_t kTabWidth = 8;
  std::string text;
  if (output.ends_with('\n')) output.remove_suffix(1);
  for (std::string_view line : split(output, '\n')) {
    while (line.ends_with('\r')) line.remove_suffix(1);
    line.remove_prefix(line.rfind('\r') + 1);
    const auto fields = split(line, '\t');
    for (const std::string_view field : std::views::take(fields, std::ssize(fields) - 1)) {
      text.append(field).append(kTabWidth - (display_width(printable(field)) % kTabWidth), ' ');
    }
    text.append(fields.back()).append(1, '\n');
  }
  text.pop_back();
  return text;
}

Sheet show_output(std::string title, const OutputEnd& end) {
  Sheet sheet{std::move(title), {{.fit = verbatim}}, end.if_empty};
  sheet.note = (end.is_cut ? "the end of " : "") + end.place;
  if (!end.text.empty()) sheet.rows.push_back({{{as_it_looked(without_styles(end.text))}}});
  return sheet;
}

}  // namespace

std::vector<Sheet> describe_job(const pb::Panorama& panorama) {
  const Closeup& closeup = panorama.closeup();
  const pb::Panorama::Job& job = closeup.job();
  const pb::JobInfo& info = job.info();
  const std::string pace = fmt::format("{}, at {} tasks a minute", briefly(job.time_left()),
                                       rounded(60 * job.tasks_per_second()));
  std::vector<Sheet> sheets{
      record_of(fmt::format("{} {}", job.is_lease() ? "Lease" : "Job", info.id()),
                {{job.is_lease() ? "User" : "Name", {info.name()}},
                 {"State", state_cell(info)},
                 {"Progress", progress_cell(info.counts())},
                 {"Tasks", {counts_in_words(info.counts())}},
                 {"Time left", {job.has_time_left() ? pace : ""}},
                 {"Canceled", {info.cancel_reason()}},
                 {"Aborted", {closeup.why_aborted()}},
                 {"Command", {command_line_of(closeup.spec())}},
                 {"Asks for", {closeup.has_spec() ? cells::request(closeup.spec()) : ""}},
                 {"Submitted", {.time = info.submitted_at()}},
                 {"Ended", {.time = info.ended_at()}}})};
  add_reasons(closeup, false, sheets);
  sheets.push_back(list_tasks(panorama));
  return sheets;
}

std::vector<Sheet> describe_task(const pb::Panorama& panorama, const OutputEnds& output) {
  const Closeup& closeup = panorama.closeup();
  if (closeup.tasks().empty() || closeup.hosts().empty()) return {};
  const pb::TaskInfo& task = closeup.tasks(0);
  std::vector<Sheet> sheets{
      record_of(fmt::format("Task {}@{}", closeup.job().info().id(), task.id()),
                {{"Job", {closeup.job().info().name()}},
                 {"State", state_cell(task.state())},
                 {"Error", {error_of(task), Tone::bad}},
                 {"Aborted", {task.state() == pb::ABORTED ? closeup.why_aborted() : ""}},
                 {"Command", {command_line_of(closeup.spec())}},
                 {"Worker", {name_worker(task.worker(), closeup.hosts(0))}},
                 {"Started", {.time = task.started_at()}},
                 {"Ran for", {time_run(task, panorama.taken_at())}},
                 {"Used", {usage_in_words(task)}}})};
  add_reasons(closeup, true, sheets);
  if (!task.reruns().past().empty()) sheets.push_back(list_attempts(task));
  sheets.push_back(show_output("stderr", output[1]));
  sheets.push_back(show_output("stdout", output[0]));
  return sheets;
}

}  // namespace towline::app
