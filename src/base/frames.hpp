// A frame is some bytes, after their number in 32 bits.
#pragma once

#include <cstdint>

#include "base/bytes.hpp"

namespace towline {

// Of what `fill` appends to `out`.
template <class Fill>
void put_frame(std::string& out, const Fill& fill) {
  const std::size_t at = out.size();
  std::uint32_t size = 0;
  put(out, size);
  fill();
  size = static_cast<std::uint32_t>(out.size() - at - sizeof size);
  std::memcpy(&out[at], &size, sizeof size);
}

// Takes one off the front of `in`. False, with nothing taken, if it is not whole.
[[nodiscard]] inline bool take_frame(std::string_view& in, std::string_view& contents) {
  std::string_view rest = in;
  std::uint32_t size = 0;
  if (!take(rest, size) || rest.size() < size) return false;
  contents = rest.substr(0, size);
  in = rest.substr(size);
  return true;
}

}  // namespace towline
