#include "app/cli/views/view.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "io/fd.hpp"

namespace towline::app {

void View::error(const std::string& message) {
  std::ignore = io::write_all(STDERR_FILENO, fmt::format("Error: {}\n", printable(message)));
}

}  // namespace towline::app
