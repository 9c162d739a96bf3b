#pragma once

#include <string_view>

namespace towline::app {

inline constexpr std::string_view kVersion = TOWLINE_VERSION;

}  // namespace towline::app
