// Tables with ASCII borders.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/cli/views/console.hpp"

namespace towline::app {

class Table {
 public:
  // A list. Columns of ids, whose headings begin with '>', are aligned to the right.
  explicit Table(const std::vector<std::string_view>& headings);
  // A record: rows of a label and a value.
  Table() : widths_(2), is_right_aligned_(2) {}

  void add(const std::vector<Text>& cells);
  void field(std::string_view label, const Text& value) { add({Text{label, Color::bold}, value}); }

  void print(Console& console) const;

 private:
  void print_row(Console& console, std::string_view& cells, bool is_heading) const;

  std::vector<std::size_t> widths_;
  std::vector<bool> is_right_aligned_;
  bool has_heading_ = false;
  std::string cells_;  // Each ended by NUL, since a list can have millions.
};

}  // namespace towline::app
