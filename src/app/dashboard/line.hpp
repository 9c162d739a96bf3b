// A line for a terminal. Whatever is put into it, its only escape sequences are our own styles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/dashboard/sheet.hpp"

namespace towline::app {

// What the terminal can show.
struct Look {
  bool has_colors = false;
  bool has_unicode = false;
};

struct Style {
  Tone tone = Tone::plain;
  bool is_bold = false;
  bool is_reversed = false;
};

// Text as a terminal may get it: on one line, with control characters spelled out.
class Glyphs {
 public:
  Glyphs(std::string_view raw, Look look);

  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  // With a mark at the end, if it does not fit.
  [[nodiscard]] Glyphs clipped(std::size_t width) const;
  // At least one line. With `keeps_words`, they break at spaces where they can.
  [[nodiscard]] std::vector<Glyphs> wrapped(std::size_t width, bool keeps_words) const;

 private:
  Look look_;
  std::string text_;
  std::size_t width_ = 0;
};

class Line {
 public:
  explicit Line(Look look) : look_(look) {}

  Line& add(std::string_view raw, Style style = {}) { return add(Glyphs{raw, look_}, style); }
  Line& add(Glyphs glyphs, Style style = {});
  Line& add_bar(const std::vector<Share>& shares, std::size_t width);
  Line& pad_to(std::size_t column);

  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] std::string bytes(std::size_t most_columns, bool is_selected = false) const;

 private:
  Look look_;
  std::vector<std::pair<Glyphs, Style>> parts_;
  std::size_t width_ = 0;
};

}  // namespace towline::app
