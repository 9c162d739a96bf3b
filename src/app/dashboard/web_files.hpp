// The files in web/, which the build puts into the program.
#pragma once

#include <string_view>

namespace towline::app {

extern const std::string_view kWebMarkup;
extern const std::string_view kWebStyle;
extern const std::string_view kWebScript;

}  // namespace towline::app
