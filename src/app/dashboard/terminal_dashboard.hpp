// The dashboard in a terminal.
#pragma once

#include "app/dashboard/source.hpp"

namespace towline::app {

// Until the user leaves it. Screen::check() must have passed.
void show_in_terminal(io::EventLoop& loop, Source& source, bool has_colors);

}  // namespace towline::app
