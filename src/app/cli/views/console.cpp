#include "app/cli/views/console.hpp"

#include <unistd.h>

#include "base/ids.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/fd.hpp"

namespace towline::app {

Text::Text(std::string_view raw) : colored_(printable(raw)) {}

Text::Text(std::string_view raw, Color color)
    : colored_(raw.empty()
                   ? ""
                   : fmt::format("\x1b[{}m{}\x1b[0m", towline::raw(color), printable(raw))) {}

std::string without_colors(std::string_view colored) {
  std::string plain;
  for (std::size_t escape = 0; (escape = colored.find('\x1b')) != std::string_view::npos;) {
    plain += colored.substr(0, escape);
    colored.remove_prefix(colored.find('m', escape) + 1);
  }
  return plain += colored;
}

void Console::write(std::string_view bytes) {
  buffer_ += bytes;
  if (buffer_.size() >= 64 * limits::kKiB) std::ignore = flush();
}

void Console::write_colored(std::string_view colored) {
  write(has_colors_ ? std::string{colored} : without_colors(colored));
}

Result<> Console::flush() {
  if (status_ && !io::write_all(STDOUT_FILENO, buffer_)) {
    status_ = io::fail_with_errno("cannot write to stdout");
  }
  buffer_.clear();
  return status_;
}

}  // namespace towline::app
