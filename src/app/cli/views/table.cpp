#include "app/cli/views/table.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

std::size_t width_of(std::string_view line) {
  return line.contains('\x1b') ? display_width(without_colors(line)) : display_width(line);
}

std::string_view take_until(char end, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace

Table::Table(const std::vector<std::string_view>& headings)
    : widths_(headings.size()), has_heading_(true) {
  std::vector<Text> cells;
  for (const std::string_view heading : headings) {
    is_right_aligned_.push_back(heading.starts_with('>'));
    cells.emplace_back(heading.substr(heading.starts_with('>') ? 1 : 0), Color::bold);
  }
  add(cells);
}

void Table::add(const std::vector<Text>& cells) {
  TOWLINE_CHECK(cells.size() == widths_.size());
  for (std::size_t column = 0; column < cells.size(); ++column) {
    for (std::string_view rest = cells[column].colored(); !rest.empty();) {
      widths_[column] = std::max(widths_[column], width_of(take_until('\n', rest)));
    }
    cells_.append(cells[column].colored()).append(1, '\0');
  }
}

void Table::print(Console& console) const {
  std::string rule = "+";
  for (const std::size_t width : widths_) rule.append(width + 2, '-').append(1, '+');
  rule += '\n';

  std::string_view cells = cells_;
  console.write(rule);
  if (has_heading_) {
    print_row(console, cells, true);
    console.write(rule);
  }
  if (cells.empty()) return;
  while (!cells.empty()) print_row(console, cells, false);
  console.write(rule);
}

void Table::print_row(Console& console, std::string_view& cells, bool is_heading) const {
  std::vector<std::string_view> row(widths_.size());
  std::ptrdiff_t breaks = 0;
  for (std::string_view& cell : row) {
    cell = take_until('\0', cells);
    breaks = std::max(breaks, std::ranges::count(cell, '\n'));
  }
  std::string text;
  for (; breaks >= 0; --breaks) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string_view part = take_until('\n', row[column]);
      const std::size_t padding = widths_[column] - width_of(part);
      const std::size_t left = is_right_aligned_[column] && !is_heading ? padding : 0;
      text.append(1, '|').append(1 + left, ' ').append(part).append(1 + padding - left, ' ');
    }
    text += "|\n";
  }
  console.write_colored(text);
}

}  // namespace towline::app
