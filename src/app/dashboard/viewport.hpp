// Which lines of a page are on the screen, and which row is selected.
#pragma once

#include "app/dashboard/layout.hpp"

namespace towline::app {

class Viewport {
 public:
  // The selection stays with its job or task, wherever that row has gone.
  void show(std::vector<BodyLine> lines, std::size_t height);
  // By lines. Where there is no further row to select, it scrolls.
  void move(std::ptrdiff_t distance);

  [[nodiscard]] Subject selected() const { return cursor_ ? lines_[*cursor_].opens : Subject{}; }
  [[nodiscard]] bool has_more_below() const { return top_ + height_ < lines_.size(); }
  // As many as it is high. Column headings stay in sight.
  [[nodiscard]] std::vector<std::string> visible(std::size_t width) const;

 private:
  // The closest to `line` among those that open something and pass the test.
  [[nodiscard]] std::optional<std::size_t> row_near(std::ptrdiff_t line, const auto& test) const;
  void scroll_to(std::ptrdiff_t top);
  void reveal_cursor();

  std::vector<BodyLine> lines_;
  std::size_t height_ = 0;
  std::size_t top_ = 0;
  std::optional<std::size_t> cursor_;
  bool has_moved_ = false;
};

}  // namespace towline::app
