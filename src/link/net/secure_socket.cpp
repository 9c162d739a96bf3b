#include "link/net/secure_socket.hpp"

#include <sys/socket.h>

#include <array>

namespace towline::link {
namespace {

constexpr std::size_t kEncryptedRead = std::size_t{64} * 1024;
constexpr std::size_t kEncryptedWrite = std::size_t{128} * 1024;
constexpr std::size_t kPlainWrite = std::size_t{1024} * 1024;

}  // namespace

SecureSocket::SecureSocket(io::EventLoop& loop, io::Fd socket, std::unique_ptr<Tls> tls,
                           io::Callback on_ready)
    : socket_(std::move(socket)),
      tls_(std::move(tls)),
      watch_(loop, socket_, io::Watch::For::reading, std::move(on_ready)) {}

std::size_t SecureSocket::batch_size() const {
  return tls_->is_plain() ? kPlainWrite : kEncryptedWrite;
}

std::expected<std::string_view, Fault> SecureSocket::read(ReadBuffer& buffer) {
  const ssize_t size = ::recv(socket_.get(), buffer.wire->data(),
                              tls_->is_plain() ? buffer.wire->size() : kEncryptedRead, 0);
  if (size == 0) return std::unexpected(Fault{Fault::Kind::broken, "it closed the connection"});
  if (size < 0 && errno != EAGAIN && errno != EINTR) {
    return std::unexpected(Fault{Fault::Kind::broken, io::error_text()});
  }

  std::string_view text{buffer.wire->data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  std::expected<void, Fault> decrypted;
  if (is_finishing_) {
    text = {};
  } else if (!tls_->is_plain()) {
    buffer.plain.clear();
    decrypted = tls_->decrypt(text, buffer.plain);
    text = buffer.plain;
    tls_->take_for_wire(unsent_.text());
  }
  flush();
  if (!decrypted) return std::unexpected(decrypted.error());
  return text;
}

void SecureSocket::write(Batch plain) {
  if (!tls_->is_plain()) {
    plain.for_each_piece([&](std::string_view piece) {
      if (!piece.empty()) tls_->encrypt(piece);
    });
    tls_->take_for_wire(unsent_.text());
  } else if (unsent_.empty()) {
    unsent_ = std::move(plain);
  } else {
    unsent_.text() += plain.joined();
  }
  flush();
}

void SecureSocket::finish() {
  is_finishing_ = true;
  flush();
}

// A failed write needs no report: the socket is then readable, and read() tells why.
void SecureSocket::flush() {
  if (!unsent_.empty()) {
    const ssize_t sent = send_rest();
    has_failed_ = has_failed_ || (sent < 0 && errno != EAGAIN && errno != EINTR);
    sent_ += static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
    if (has_failed_ || sent_ == unsent_.size()) {
      std::ignore = std::exchange(unsent_, {});  // An assignment would keep the memory.
      sent_ = 0;
    }
  }
  if (unsent_.empty() && is_finishing_) ::shutdown(socket_.get(), SHUT_WR);
  watch_.want(unsent_.empty() ? io::Watch::For::reading : io::Watch::For::both);
}

ssize_t SecureSocket::send_rest() {
  std::array<iovec, 320> pieces;  // Enough for any plain write; the rest would go next time.
  msghdr message{.msg_iov = pieces.data()};
  std::size_t skip = sent_;
  unsent_.for_each_piece([&](std::string_view piece) {
    const std::size_t skipped = std::min(skip, piece.size());
    skip -= skipped;
    piece.remove_prefix(skipped);
    if (piece.empty() || message.msg_iovlen == pieces.size()) return;
    pieces[message.msg_iovlen++] = {const_cast<char*>(piece.data()), piece.size()};
  });
  return ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
}

}  // namespace towline::link
