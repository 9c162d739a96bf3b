// Fixed-width little-endian integers in byte strings.
#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

namespace towline {

static_assert(std::endian::native == std::endian::little);

template <class... Integers>
void put(std::string& out, Integers... values) {
  (out.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

// Takes the values off the front of `in`. False, with nothing taken, if it is too short.
template <class... Integers>
[[nodiscard]] bool take(std::string_view& in, Integers&... values) {
  if (in.size() < (sizeof values + ...)) return false;
  ((std::memcpy(&values, in.data(), sizeof values), in.remove_prefix(sizeof values)), ...);
  return true;
}

}  // namespace towline
