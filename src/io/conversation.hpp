// A TCP connection that blocks, until one deadline for all that is said on it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.hpp"
#include "io/fd.hpp"

namespace towline::io {

class Conversation {
 public:
  // Tries the host's addresses in turn.
  static Result<Conversation> open(const std::string& host, std::uint16_t port, Instant deadline);

  Result<> send(std::string_view bytes);
  // Empty once the peer has closed.
  Result<std::string> receive();

 private:
  Conversation(Fd socket, Instant deadline) : socket_(std::move(socket)), deadline_(deadline) {}

  Result<> await(short event);

  Fd socket_;
  Instant deadline_;
};

}  // namespace towline::io
