#include "link/net/secure_socket.hpp"

#include <sys/socket.h>

#include <array>

namespace towline::link {

SecureSocket::SecureSocket(io::EventLoop& loop, io::Fd socket, Tls::Side side,
                           Credential credential, io::Callback on_ready)
    : socket_(std::move(socket)),
      tls_(side, std::move(credential)),
      watch_(loop, socket_, io::Watch::For::reading, std::move(on_ready)) {}

std::expected<std::string, Fault> SecureSocket::read() {
  std::array<char, std::size_t{64} * 1024> wire;
  const ssize_t size = ::recv(socket_.get(), wire.data(), wire.size(), 0);
  if (size == 0) return std::unexpected(Fault{Fault::Kind::broken, "it closed the connection"});
  if (size < 0 && errno != EAGAIN && errno != EINTR) {
    return std::unexpected(Fault{Fault::Kind::broken, io::error_text()});
  }

  std::string plain;
  const std::string_view received{wire.data(),
                                  static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  const auto decrypted =
      is_finishing_ ? std::expected<void, Fault>{} : tls_.decrypt(received, plain);
  flush();
  if (!decrypted) return std::unexpected(decrypted.error());
  return plain;
}

void SecureSocket::write(std::string_view plain) {
  if (!plain.empty()) tls_.encrypt(plain);
  flush();
}

void SecureSocket::finish() {
  is_finishing_ = true;
  flush();
}

// A failed write needs no report: the socket is then readable, and read() tells why.
void SecureSocket::flush() {
  tls_.take_for_wire(unsent_);
  if (!unsent_.empty()) {
    const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    has_failed_ = has_failed_ || (sent < 0 && errno != EAGAIN && errno != EINTR);
    unsent_.erase(
        0, has_failed_ ? unsent_.size() : static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  }
  if (unsent_.empty() && is_finishing_) ::shutdown(socket_.get(), SHUT_WR);
  watch_.want(unsent_.empty() ? io::Watch::For::reading : io::Watch::For::both);
}

}  // namespace towline::link
