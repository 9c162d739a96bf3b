#include "app/dashboard/viewport.hpp"

#include <algorithm>
#include <utility>

namespace towline::app {

std::optional<std::size_t> Viewport::row_near(std::ptrdiff_t line, const auto& test) const {
  std::optional<std::ptrdiff_t> nearest;
  for (std::ptrdiff_t at = 0; at < std::ssize(lines_); ++at) {
    if (lines_[at].opens.job == 0 || !test(at)) continue;
    if (!nearest || std::abs(at - line) < std::abs(*nearest - line)) nearest = at;
  }
  return nearest;
}

// Until a key has been pressed, it is the first row that is selected.
void Viewport::show(std::vector<BodyLine> lines, std::size_t height) {
  const Subject before = has_moved_ ? selected() : Subject{};
  const auto was_at = static_cast<std::ptrdiff_t>(has_moved_ ? cursor_.value_or(0) : 0);
  const bool was_in_sight = has_moved_ && cursor_ >= top_ && cursor_ < top_ + height_;
  lines_ = std::move(lines);
  height_ = height;
  cursor_ = row_near(was_at, [&](std::ptrdiff_t at) { return lines_[at].opens == before; });
  if (!cursor_) cursor_ = row_near(was_at, [](std::ptrdiff_t /*at*/) { return true; });
  scroll_to(static_cast<std::ptrdiff_t>(top_));
  if (was_in_sight) reveal_cursor();
}

void Viewport::move(std::ptrdiff_t distance) {
  has_moved_ = true;
  const auto from = static_cast<std::ptrdiff_t>(cursor_.value_or(0));
  const auto next = row_near(
      from + distance, [&](std::ptrdiff_t at) { return distance > 0 ? at > from : at < from; });
  if (!next || std::abs(distance) > 1) scroll_to(static_cast<std::ptrdiff_t>(top_) + distance);
  if (!next) return;
  cursor_ = next;
  reveal_cursor();
}

void Viewport::scroll_to(std::ptrdiff_t top) {
  top_ = std::min<std::size_t>(std::max<std::ptrdiff_t>(top, 0),
                               lines_.size() - std::min(lines_.size(), height_));
}

// The top line may be covered by headings.
void Viewport::reveal_cursor() {
  if (!cursor_) return;
  const auto line = static_cast<std::ptrdiff_t>(*cursor_);
  if (*cursor_ >= top_ + height_) scroll_to(line + 1 - static_cast<std::ptrdiff_t>(height_));
  if (*cursor_ <= top_) scroll_to(line - 1);
}

std::vector<std::string> Viewport::visible(std::size_t width) const {
  std::vector<std::string> shown(height_);
  for (std::size_t row = 0; row < height_ && top_ + row < lines_.size(); ++row) {
    const std::size_t at = row == 0 ? lines_[top_].headings.value_or(top_) : top_ + row;
    shown[row] = lines_[at].line.bytes(width, at == cursor_);
  }
  return shown;
}

}  // namespace towline::app
