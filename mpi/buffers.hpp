// Memory for messages that are about to be filled.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace towline::mpi {

inline constexpr std::size_t kLargeBufferBytes = std::size_t{256} * 1024;

// Its bytes are not initialized. Any thread may let go of it.
std::shared_ptr<std::string> make_buffer(std::size_t size);

}  // namespace towline::mpi
