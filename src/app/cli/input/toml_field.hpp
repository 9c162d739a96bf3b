// Typed values out of a TOML tree. An error says on which line of the document it is.
#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::app {

struct TomlFault {
  std::size_t line = 0;
  std::string message;
};

template <class T = void>
using Read = std::expected<T, TomlFault>;

// A value, with the key that an error calls it by.
struct Field {
  std::string_view key;
  const toml::node& node;

  [[nodiscard]] std::size_t line() const { return node.source().begin.line; }

  [[nodiscard]] std::unexpected<TomlFault> fault(std::string_view what) const {
    return std::unexpected(TomlFault{line(), fmt::format("`{}`: {}", key, what)});
  }

  [[nodiscard]] std::unexpected<TomlFault> unknown(std::string_view known) const {
    return fault(fmt::format("there is no such key here; the keys are {}", known));
  }

  template <class T>
  [[nodiscard]] Read<T> check(Result<T> result) const {
    if (!result) return fault(result.error().message);
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return *std::move(result);
    }
  }

  [[nodiscard]] Read<std::string> bytes() const {
    if (!node.is_string()) return fault("it must be a string, in quotes");
    return node.as_string()->get();
  }

  // Fit for a path, an argument or a variable.
  [[nodiscard]] Read<std::string> text() const {
    Read<std::string> value = bytes();
    if (value && value->contains('\0')) return fault("it cannot contain a NUL character");
    return value;
  }

  template <class T>
  [[nodiscard]] Read<T> parsed(Result<T> (*parse)(std::string_view)) const {
    return check(parse(TRY(text())));
  }

  template <class T>
  [[nodiscard]] Read<T> integer() const {
    if (node.is_integer() && std::in_range<T>(node.as_integer()->get())) {
      return static_cast<T>(node.as_integer()->get());
    }
    return fault(fmt::format("it must be a whole number from {} to {}, without quotes",
                             std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  }

  [[nodiscard]] Read<double> number() const {
    if (node.is_integer()) return static_cast<double>(node.as_integer()->get());
    if (!node.is_floating_point()) return fault("it must be a number");
    return node.as_floating_point()->get();
  }

  [[nodiscard]] Read<bool> boolean() const {
    if (!node.is_boolean()) return fault("it must be true or false");
    return node.as_boolean()->get();
  }

  // `visit` takes a Field and gives a Read<>. The example is of a whole list, for the error.
  template <class Visit>
  [[nodiscard]] Read<> for_each_item(std::string_view example, const Visit& visit) const {
    if (!node.is_array()) return fault(fmt::format("it must be a list, like {}", example));
    for (const toml::node& item : *node.as_array()) TRY(visit(Field{key, item}));
    return {};
  }

  template <class Visit>
  [[nodiscard]] Read<> for_each_field(const Visit& visit) const {
    if (!node.is_table()) return fault("it must be a table, like { key = value }");
    for (const auto& [name, value] : *node.as_table()) TRY(visit(Field{name.str(), value}));
    return {};
  }
};

}  // namespace towline::app
