#include "app/dashboard/layout.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/text.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kBarWidth = 10;
// Dispensable columns are left out before a clipped one, or a wrapped one, gets narrower than this.
constexpr std::size_t kFairClippedWidth = 14;
constexpr std::size_t kFairWrappedWidth = 24;
constexpr std::size_t kLeastWidth = 4;

std::string text_of(const Cell& cell, WallTime now) {
  if (cell.time == 0) return cell.text;
  const WallTime time = from_unix_ns(cell.time);
  const bool is_today = io::format_local(time, "%F") == io::format_local(now, "%F");
  return io::format_local(time, is_today ? "%T" : "%b %d %R");
}

// Lays out the rows of one sheet.
class Grid {
 public:
  Grid(const Sheet& sheet, const Body& body) : sheet_(sheet), body_(body) {
    for (std::size_t at = 0; at < sheet.columns.size(); ++at) {
      Slot slot{at, sheet.columns[at].heading.size()};
      for (const Sheet::Row& row : sheet.rows) {
        const std::size_t bar = row.cells[at].bar.empty() ? 0 : kBarWidth + 1;
        for (const Glyphs& line : paragraphs_of(row, at)) {
          slot.width = std::max(slot.width, bar + line.width());
        }
      }
      slots_.push_back(slot);
    }
    leave_out_columns();
    squeeze_columns();
  }

  [[nodiscard]] Line headings() const {
    Line line{body_.look};
    std::size_t start = 1;
    for (const Slot& slot : slots_) {
      put(line, start, slot, Glyphs{column_of(slot).heading, body_.look}, {Tone::faint});
      start += slot.width + kGap;
    }
    return line;
  }

  [[nodiscard]] std::vector<Line> lines_of(const Sheet::Row& row) const {
    std::vector<Line> lines{Line{body_.look}};
    std::size_t start = 1;
    for (const Slot& slot : slots_) {
      const Cell& cell = row.cells[slot.column];
      if (!cell.bar.empty()) lines[0].pad_to(start).add_bar(cell.bar, kBarWidth).add(" ");
      std::size_t at = 0;
      for (const Glyphs& paragraph : paragraphs_of(row, slot.column)) {
        const Column::Fit fit = column_of(slot).fit;
        for (const Glyphs& part : fit >= Column::Fit::wrapped
                                      ? paragraph.wrapped(slot.width, fit == Column::Fit::wrapped)
                                      : std::vector{paragraph}) {
          if (at == lines.size()) lines.emplace_back(body_.look);
          put(lines[at++], start, slot, part, {cell.tone});
        }
      }
      start += slot.width + kGap;
    }
    return lines;
  }

 private:
  struct Slot {
    std::size_t column = 0;
    std::size_t width = 0;
  };

  [[nodiscard]] const Column& column_of(const Slot& slot) const {
    return sheet_.columns[slot.column];
  }

  [[nodiscard]] std::vector<Glyphs> paragraphs_of(const Sheet::Row& row, std::size_t column) const {
    const std::string text = text_of(row.cells[column], body_.now);
    if (sheet_.columns[column].fit < Column::Fit::wrapped) return {{text, body_.look}};
    std::vector<Glyphs> paragraphs;
    for (const std::string_view each : split(text, '\n')) paragraphs.emplace_back(each, body_.look);
    return paragraphs;
  }

  void put(Line& line, std::size_t start, const Slot& slot, const Glyphs& glyphs,
           Style style) const {
    Glyphs shown = glyphs.clipped(slot.width);
    const bool is_right = column_of(slot).fit == Column::Fit::right;
    line.pad_to(start + (is_right ? slot.width - shown.width() : 0)).add(std::move(shown), style);
  }

  [[nodiscard]] std::size_t fair_width(const Slot& slot) const {
    const Column::Fit fit = column_of(slot).fit;
    if (fit < Column::Fit::clipped) return slot.width;
    return std::min(slot.width,
                    fit == Column::Fit::clipped ? kFairClippedWidth : kFairWrappedWidth);
  }

  [[nodiscard]] bool fits(const auto& width_of) const {
    std::size_t sum = 0;
    for (const Slot& slot : slots_) sum += std::invoke(width_of, slot) + kGap;
    return sum - 1 <= body_.width;
  }

  void leave_out_columns() {
    while (!fits([this](const Slot& slot) { return fair_width(slot); })) {
      const auto first_to_go = std::ranges::max_element(
          slots_, {}, [this](const Slot& slot) { return column_of(slot).dispensability; });
      if (column_of(*first_to_go).dispensability == 0) return;
      slots_.erase(first_to_go);
    }
  }

  void squeeze_columns() {
    for (Slot& slot : slots_) slot.width = std::min(slot.width, body_.width);
    while (!fits(&Slot::width)) {
      const auto spare = [this](const Slot& slot) {
        const bool gives_way =
            column_of(slot).fit >= Column::Fit::clipped && slot.width > kLeastWidth;
        return gives_way ? (kFairWrappedWidth * slot.width) / fair_width(slot) : 0;
      };
      Slot& widest = *std::ranges::max_element(
          slots_, {}, [&](const Slot& slot) { return std::pair{spare(slot), slot.width}; });
      if (spare(widest) == 0) return;
      --widest.width;
    }
  }

  const Sheet& sheet_;
  const Body& body_;
  std::vector<Slot> slots_;
};

// The means of as many equal parts as there is room for.
std::vector<double> resampled(const std::vector<double>& values, std::size_t most) {
  const std::size_t count = std::min(values.size(), most);
  std::vector<double> means;
  for (std::size_t at = 0; at < count; ++at) {
    const std::span part{
        values.begin() + static_cast<std::ptrdiff_t>(at * values.size() / count),
        values.begin() + static_cast<std::ptrdiff_t>((at + 1) * values.size() / count)};
    means.push_back(std::reduce(part.begin(), part.end()) / static_cast<double>(part.size()));
  }
  return means;
}

std::string sparkline(const std::vector<double>& values, double top, Look look) {
  constexpr std::string_view kBlocks = "▁▂▃▄▅▆▇█";
  constexpr std::string_view kMarks = ".,:-=+*#";
  constexpr std::size_t kBlockBytes = kBlocks.size() / kMarks.size();
  std::string text;
  for (const double value : values) {
    if (!std::isfinite(value / top) || value / top <= 0) {
      text += ' ';
      continue;
    }
    const auto level =
        static_cast<std::size_t>(std::lround(std::min(value / top, 1.0) * (kMarks.size() - 1)));
    text += look.has_unicode ? kBlocks.substr(level * kBlockBytes, kBlockBytes)
                             : kMarks.substr(level, 1);
  }
  return text;
}

}  // namespace

void Body::add_figures(const std::vector<Figure>& figures) {
  Line line{look};
  for (const Figure& figure : figures) {
    const std::string note = figure.note.empty() ? "" : " (" + figure.note + ")";
    const std::size_t needed = figure.label.size() + figure.value.size() + note.size() + 4;
    if (line.width() > 0 && line.width() + needed > width) {
      lines.push_back({std::exchange(line, Line{look})});
    }
    line.add(line.width() > 0 ? "   " : " ")
        .add(figure.label)
        .add(" ")
        .add(figure.value, {figure.tone, true})
        .add(note, {Tone::faint});
  }
  if (line.width() > 0) lines.push_back({line});
}

void Body::add_sparklines(const pb::Charts& charts) {
  constexpr std::size_t kForLabels = 34;
  const pb::Plot& busy = charts.busy();
  std::vector<double> per_minute;
  for (int at = 0; at < std::min(busy.finished_size(), busy.failed_size()); ++at) {
    const std::int64_t from = charts.from() + (at * charts.step());
    const Duration length{std::min(charts.step(), charts.to() - from)};
    if (2 * length.count() < charts.step()) break;  // The last column has only just begun.
    per_minute.push_back(60 * (busy.finished(at) + busy.failed(at)) / to_seconds(length));
  }
  if (per_minute.empty() || charts.offered().cpus().empty() || width <= kForLabels) return;
  per_minute = resampled(per_minute, width - kForLabels);
  const auto cpus = resampled({busy.cpus().begin(), busy.cpus().end()}, per_minute.size());
  const double most_tasks = std::ranges::max(per_minute);
  const double most_cpus = std::ranges::max(charts.offered().cpus());
  lines.push_back({Line{look}
                       .add(" Tasks/min ")
                       .add(sparkline(per_minute, most_tasks, look), {Tone::good})
                       .add(" up to " + rounded(most_tasks), {Tone::faint})});
  lines.push_back({Line{look}
                       .add(" Busy cpus ")
                       .add(sparkline(cpus, most_cpus, look), {Tone::busy})
                       .add(fmt::format(" of {}, last {}", rounded(most_cpus),
                                        briefly(charts.to() - charts.from())),
                            {Tone::faint})});
}

void Body::add_sheet(const Sheet& sheet) {
  lines.push_back(
      {Line{look}.add(" " + sheet.title, {.is_bold = true}).add("  " + sheet.note, {Tone::faint})});
  if (sheet.rows.empty()) {
    for (const Glyphs& part : Glyphs{sheet.if_empty, look}.wrapped(width - 1, true)) {
      lines.push_back({Line{look}.add(" ").add(part, {Tone::faint})});
    }
    return;
  }
  const Grid grid{sheet, *this};
  const auto headings = sheet.has_headings() ? std::optional{lines.size()} : std::nullopt;
  if (headings) lines.push_back({grid.headings()});
  for (const Sheet::Row& row : sheet.rows) {
    Subject opens = row.opens;
    for (Line& line : grid.lines_of(row)) {
      lines.push_back({std::move(line), std::exchange(opens, {}), headings});
    }
  }
}

}  // namespace towline::app
