// Errors that input or the outside world can cause. For our own bugs, see check.hpp.
#pragma once

#include <fmt/format.h>

#include <expected>
#include <string>
#include <type_traits>
#include <utility>

namespace towline {

struct Error {
  std::string message;  // For the user: the cause and, where there is one, the remedy.
};

template <class T = void>
using Result = std::expected<T, Error>;

template <class... Args>
std::unexpected<Error> fail(fmt::format_string<Args...> text, Args&&... args) {
  return std::unexpected(Error{fmt::format(text, std::forward<Args>(args)...)});
}

template <class T, class E>
T unwrap(std::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace towline

// The value of an expected, or else a return of its error from the enclosing function.
#define TRY(...)                                                  \
  ({                                                              \
    auto tried = (__VA_ARGS__);                                   \
    if (!tried) return std::unexpected(std::move(tried).error()); \
    ::towline::unwrap(std::move(tried));                          \
  })
