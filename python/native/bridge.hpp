// What the parts of towline._native share. python/towline/_native.pyi describes the module.
#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::python {

namespace nb = nanobind;

// Python sees it as TowlineError.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Exception = Refusal, class T>
T value_of(Result<T> result) {
  if (!result) throw Exception{result.error().message};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

inline std::string from_python(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_python(std::string_view bytes) { return nb::bytes{bytes.data(), bytes.size()}; }

void add_tasks(nb::module_& module);
void add_connection(nb::module_& module);

}  // namespace towline::python
