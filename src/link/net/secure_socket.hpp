// A connected, non-blocking socket with TLS on it, or with plain text after a TLS handshake.
#pragma once

#include <expected>
#include <memory>
#include <string>

#include "io/event_loop.hpp"
#include "link/net/tls.hpp"
#include "link/protocol/batch.hpp"

namespace towline::link {

// One serves all the sockets of a thread.
struct ReadBuffer {
  using Wire = std::array<char, std::size_t{256} * 1024>;
  std::unique_ptr<Wire> wire = std::make_unique_for_overwrite<Wire>();
  std::string plain;
};

class SecureSocket {
 public:
  // `on_ready` is called when there is something to read, or room for what could not be written.
  SecureSocket(io::EventLoop& loop, io::Fd socket, std::unique_ptr<Tls> tls, io::Callback on_ready);

  // One read's worth of plain text, which may be none. It also advances the handshake.
  std::expected<std::string_view, Fault> read(ReadBuffer& buffer);
  // Keeps what the socket does not take at once.
  void write(Batch plain);
  // Sends what is kept, then the end of the stream. Input is discarded from now on: closing with
  // some unread would reset the connection and could destroy our last words.
  void finish();
  void hurry() { watch_.hurry(); }

  [[nodiscard]] bool has_seen_key() const { return tls_->has_seen_key(); }
  [[nodiscard]] bool is_established() const { return tls_->is_established(); }
  [[nodiscard]] bool has_room() const { return unsent_.empty() && !has_failed_; }
  // How much is worth writing at once. Encrypting is slower, and must not make a turn long.
  [[nodiscard]] std::size_t batch_size() const;

 private:
  void flush();
  ssize_t send_rest();

  io::Fd socket_;
  std::unique_ptr<Tls> tls_;
  io::Watch watch_;
  Batch unsent_;
  std::size_t sent_ = 0;  // Of `unsent_`.
  bool is_finishing_ = false;
  bool has_failed_ = false;
};

}  // namespace towline::link
