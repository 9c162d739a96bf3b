#include "app/dashboard/line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/ids.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

// Of valid UTF-8.
std::size_t first_character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  return 1 + std::size_t{lead >= 0xc0} + std::size_t{lead >= 0xe0} + std::size_t{lead >= 0xf0};
}

std::string_view start_within(std::string_view text, std::size_t width) {
  std::size_t end = 0;
  while (end < text.size()) {
    const std::string_view next = text.substr(end, first_character_bytes(text.substr(end)));
    if (display_width(next) > width) break;
    width -= display_width(next);
    end += next.size();
  }
  return text.substr(0, end);
}

std::string escape_for(Style style, Look look) {
  constexpr auto kByTone =
      std::to_array<std::string_view>({"", ";2", ";32", ";34", ";36", ";33", ";31", ";35"});
  return fmt::format("\x1b[0{}{}{}m", look.has_colors ? kByTone.at(raw(style.tone)) : "",
                     style.is_bold ? ";1" : "", style.is_reversed ? ";7" : "");
}

std::string_view bar_glyph(const Share& share, Look look) {
  if (share.is_pale) return look.has_unicode ? "╍" : "=";
  if (share.tone == Tone::faint) return look.has_unicode ? "─" : ".";
  if (share.tone == Tone::bad && !look.has_colors) return "x";
  return look.has_unicode ? "━" : "#";
}

}  // namespace

// In a terminal that knows no UTF-8, some bytes of it are control characters.
Glyphs::Glyphs(std::string_view raw, Look look) : look_(look) {
  const std::string shown = printable(raw);
  for (std::string_view rest = shown; !rest.empty();) {
    const std::string_view next = rest.substr(0, first_character_bytes(rest));
    rest.remove_prefix(next.size());
    if (next == "\n") {
      text_ += "\\x0a";
    } else {
      text_ += next.size() == 1 || look.has_unicode ? next : "?";
    }
  }
  width_ = display_width(text_);
}

Glyphs Glyphs::clipped(std::size_t width) const {
  if (width_ <= width) return *this;
  if (width == 0) return {"", look_};
  return {std::string{start_within(text_, width - 1)} + (look_.has_unicode ? "…" : "~"), look_};
}

std::vector<Glyphs> Glyphs::wrapped(std::size_t width, bool keeps_words) const {
  std::vector<Glyphs> lines;
  std::string_view rest = text_;
  do {
    std::string_view line = start_within(rest, std::max<std::size_t>(width, 2));
    const std::size_t space = rest.substr(0, line.size() + 1).rfind(' ');
    const bool breaks_at_space =
        keeps_words && line.size() < rest.size() && space != std::string_view::npos;
    if (breaks_at_space) line = line.substr(0, space);
    lines.emplace_back(line, look_);
    rest.remove_prefix(line.size() + (breaks_at_space ? 1 : 0));
  } while (!rest.empty());
  return lines;
}

Line& Line::add(Glyphs glyphs, Style style) {
  width_ += glyphs.width();
  parts_.emplace_back(std::move(glyphs), style);
  return *this;
}

// One failure in a million still gets its cell.
Line& Line::add_bar(const std::vector<Share>& shares, std::size_t width) {
  std::vector<Share> cells;
  double sum = 0;
  for (const Share& share : shares) {
    if (share.fraction <= 0) continue;
    sum += share.fraction;
    const auto end =
        static_cast<std::size_t>(std::lround(std::min(sum, 1.0) * static_cast<double>(width)));
    const bool must_show = share.tone == Tone::bad;
    if (must_show && cells.size() == width) cells.pop_back();
    cells.resize(std::max(end, cells.size() + (must_show ? 1 : 0)), share);
  }
  cells.resize(width, {Tone::faint});
  for (const Share& cell : cells) add(bar_glyph(cell, look_), {cell.tone});
  return *this;
}

Line& Line::pad_to(std::size_t column) {
  return column > width_ ? add(std::string(column - width_, ' ')) : *this;
}

std::string Line::bytes(std::size_t most_columns, bool is_selected) const {
  std::string bytes;
  std::string in_force;
  for (const auto& [glyphs, style] : parts_) {
    const std::string escape = escape_for(is_selected ? Style{.is_reversed = true} : style, look_);
    if (escape != in_force) bytes += in_force = escape;
    const Glyphs shown = glyphs.clipped(most_columns);
    bytes += shown.text();
    most_columns -= shown.width();
  }
  if (is_selected) bytes.append(most_columns, ' ');
  return bytes;
}

}  // namespace towline::app
