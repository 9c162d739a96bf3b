#include "app/dashboard/screen.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "io/fd.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

// The alternate screen, without a cursor. Nor does it wrap, so that a character which is wider than
// we think costs the end of its line and no more.
constexpr std::string_view kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeaveScreen = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

// What follows ESC [ or ESC O.
constexpr auto kKeySequences =
    std::to_array<std::pair<std::string_view, Key>>({{"A", Key::up},
                                                     {"B", Key::down},
                                                     {"C", Key::right},
                                                     {"D", Key::left},
                                                     {"H", Key::home},
                                                     {"1~", Key::home},
                                                     {"7~", Key::home},
                                                     {"F", Key::end},
                                                     {"4~", Key::end},
                                                     {"8~", Key::end},
                                                     {"5~", Key::page_up},
                                                     {"6~", Key::page_down},
                                                     {"Z", Key::back_tab}});

}  // namespace

std::vector<Key> take_keys(std::string& typed) {
  std::vector<Key> keys;
  while (!typed.empty() && typed != "\x1b") {
    if (!typed.starts_with("\x1b[") && !typed.starts_with("\x1bO")) {
      const auto byte = static_cast<unsigned char>(typed.front());
      if (byte <= 0x7f) keys.push_back(byte == '\b' ? Key::backspace : Key{byte});
      typed.erase(0, 1);
      continue;
    }
    const std::size_t last = typed.find_first_not_of("0123456789;", 2);
    if (last == std::string::npos) break;
    for (const auto& [sequence, key] : kKeySequences) {
      if (typed.substr(2, last - 1) == sequence) keys.push_back(key);
    }
    typed.erase(0, last + 1);
  }
  return keys;
}

Result<> Screen::check() {
  const bool is_dumb = io::environment_variable("TERM") == "dumb";
  if (::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1 && !is_dumb) return {};
  return fail("the dashboard needs a full terminal, as `ssh -t` gives; with --web it needs none");
}

Screen::Size Screen::size() {
  winsize size{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 && size.ws_row > 0 ? Size{size.ws_col, size.ws_row} : Size{80, 24};
}

void Screen::take() {
  drawn_.clear();
  const bool has_it = as_found_.has_value();
  if (!has_it) ::tcgetattr(STDIN_FILENO, &as_found_.emplace());
  termios modes = *as_found_;
  modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
  modes.c_iflag &= ~tcflag_t{ICRNL | IXON};
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  if (!has_it) std::ignore = io::write_all(STDOUT_FILENO, kEnterScreen);
}

void Screen::give_back() {
  if (!as_found_) return;
  std::ignore = io::write_all(STDOUT_FILENO, kLeaveScreen);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &*as_found_);
  as_found_.reset();
}

bool Screen::draw(std::vector<std::string> frame) {
  if (!as_found_) return true;
  std::string bytes;
  for (std::size_t row = 0; row < frame.size(); ++row) {
    if (row < drawn_.size() && drawn_[row] == frame[row]) continue;
    bytes += fmt::format("\x1b[{};1H\x1b[2K{}\x1b[0m", row + 1, frame[row]);
  }
  drawn_ = std::move(frame);
  return io::write_all(STDOUT_FILENO, bytes);
}

}  // namespace towline::app
