// Assertions, on in every build. No input may be able to reach one: a journal that trips an
// assertion would crash the server at every start.
#pragma once

namespace towline {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace towline

#define TOWLINE_CHECK(condition) \
  ((condition) ? void() : ::towline::check_failed(#condition, __FILE__, __LINE__))
