// Turns the parts of a page into lines of a given width.
#pragma once

#include "app/dashboard/line.hpp"
#include "base/time.hpp"
#include "survey.pb.h"

namespace towline::app {

struct BodyLine {
  Line line;
  Subject opens;                        // On the first line of a row.
  std::optional<std::size_t> headings;  // Where those of its row are.
};

struct Body {
  void add_figures(const std::vector<Figure>& figures);
  void add_sparklines(const pb::Charts& charts);
  void add_sheet(const Sheet& sheet);

  Look look;
  std::size_t width = 0;
  WallTime now;
  std::vector<BodyLine> lines;
};

}  // namespace towline::app
