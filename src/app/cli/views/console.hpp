// Text for a terminal, and the stream that it goes to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::app {

enum class Color : std::uint8_t {
  bold = 1,
  red = 31,
  green = 32,
  yellow = 33,
  magenta = 35,
  cyan = 36
};

// Safe to print, whatever it was made from: its only escape sequences are our own colours.
class Text {
 public:
  Text() = default;
  // NOLINTBEGIN(google-explicit-constructor): any string may stand where a Text is wanted.
  Text(std::string_view raw);
  Text(const std::string& raw) : Text(std::string_view{raw}) {}
  Text(const char* raw) : Text(std::string_view{raw}) {}
  // NOLINTEND(google-explicit-constructor)
  // For one line.
  Text(std::string_view raw, Color color);

  Text& operator+=(const Text& other) {
    colored_ += other.colored_;
    return *this;
  }
  friend Text operator+(Text left, const Text& right) { return left += right; }

  [[nodiscard]] const std::string& colored() const { return colored_; }

 private:
  std::string colored_;
};

std::string without_colors(std::string_view colored);

// Buffered stdout.
class Console {
 public:
  explicit Console(bool has_colors) : has_colors_(has_colors) {}

  void write(std::string_view bytes);
  // For what was put together from Texts.
  void write_colored(std::string_view colored);
  void line(const Text& text) { write_colored(text.colored() + "\n"); }

  [[nodiscard]] bool has_colors() const { return has_colors_; }

  // Also tells of any earlier failure.
  Result<> flush();

 private:
  bool has_colors_;
  std::string buffer_;
  Result<> status_;
};

}  // namespace towline::app
