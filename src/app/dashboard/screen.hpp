// The terminal, for as long as a full-screen view has it. It is left as it was found.
#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

// Any other key is its character.
enum class Key : std::uint8_t {
  tab = '\t',
  enter = '\r',
  escape = 0x1b,
  backspace = 0x7f,
  up,
  down,
  right,
  left,
  home,
  end,
  page_up,
  page_down,
  back_tab
};

// Takes whole keys from the front. What is left is the start of an escape sequence.
std::vector<Key> take_keys(std::string& typed);

class Screen {
 public:
  struct Size {
    std::size_t columns = 0;
    std::size_t rows = 0;
  };

  static Result<> check();
  static Size size();

  Screen() { take(); }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { give_back(); }

  // Also to have the next frame drawn whole.
  void take();
  void give_back();
  // It sends only the lines that have changed. False if the terminal is gone.
  [[nodiscard]] bool draw(std::vector<std::string> frame);

 private:
  std::optional<termios> as_found_;
  std::vector<std::string> drawn_;
};

}  // namespace towline::app
