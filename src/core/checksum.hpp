// The checksum in all our files: CRC-32.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string_view>

namespace towline::core {

inline std::uint32_t checksum(std::string_view bytes) {
  return static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace towline::core
