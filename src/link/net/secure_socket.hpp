// A connected, non-blocking socket with TLS on it.
#pragma once

#include <expected>
#include <string>

#include "io/event_loop.hpp"
#include "link/net/tls.hpp"

namespace towline::link {

class SecureSocket {
 public:
  // `on_ready` is called when there is something to read, or room for what could not be written.
  SecureSocket(io::EventLoop& loop, io::Fd socket, Tls::Side side, Credential credential,
               io::Callback on_ready);

  // One read's worth of plain text, which may be none. It also advances the handshake.
  std::expected<std::string, Fault> read();
  // Keeps what the socket does not take at once.
  void write(std::string_view plain);
  // Sends what is kept, then the end of the stream. Input is discarded from now on: closing with
  // some unread would reset the connection and could destroy our last words.
  void finish();
  void hurry() { watch_.hurry(); }

  [[nodiscard]] bool is_established() const { return tls_.is_established(); }
  [[nodiscard]] bool has_room() const { return unsent_.empty() && !has_failed_; }

 private:
  void flush();

  io::Fd socket_;
  Tls tls_;
  io::Watch watch_;
  std::string unsent_;
  bool is_finishing_ = false;
  bool has_failed_ = false;
};

}  // namespace towline::link
