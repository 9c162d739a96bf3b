#include "app/cli/views/table.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

std::size_t width_of(std::string_view line) { return display_width(without_colors(line)); }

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
    for (const std::string_view line : split(cells[column].colored(), '\n')) {
      widths_[column] = std::max(widths_[column], width_of(line));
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
  std::vector<std::vector<std::string_view>> row;
  std::size_t height = 0;
  while (row.size() < widths_.size()) {
    const std::string_view cell = cells.substr(0, cells.find('\0'));
    cells.remove_prefix(cell.size() + 1);
    height = std::max(height, row.emplace_back(split(cell, '\n')).size());
  }
  for (std::size_t line = 0; line < height; ++line) {
    std::string text = "|";
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string_view part = line < row[column].size() ? row[column][line] : "";
      const std::string padding(widths_[column] - width_of(part), ' ');
      const bool pads_left = is_right_aligned_[column] && !is_heading;
      text +=
          pads_left ? fmt::format(" {}{} |", padding, part) : fmt::format(" {}{} |", part, padding);
    }
    console.write_colored(text + "\n");
  }
}

}  // namespace towline::app
