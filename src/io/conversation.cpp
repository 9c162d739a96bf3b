#include "io/conversation.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/system.hpp"
#include "io/tcp.hpp"

namespace towline::io {

Result<Conversation> Conversation::open(const std::string& host, std::uint16_t port,
                                        Instant deadline) {
  std::string why = "it has no address";
  for (const Ip& ip : TRY(resolve(host))) {
    Conversation talk{start_connecting(ip, port), deadline};
    const Result<> ready = talk.socket_ ? talk.await(POLLOUT) : fail("{}", error_text());
    const int error = ready ? connection_error(talk.socket_) : 0;
    if (ready && error == 0) return talk;
    why = ready ? error_text(error) : ready.error().message;
  }
  return fail("cannot connect to {}, port {}: {}", host, port, why);
}

Result<> Conversation::send(std::string_view bytes) {
  while (!bytes.empty()) {
    TRY(await(POLLOUT));
    const ssize_t size = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN) return fail("{}", error_text());
    if (size > 0) bytes.remove_prefix(static_cast<std::size_t>(size));
  }
  return {};
}

Result<std::string> Conversation::receive() {
  std::string bytes(16384, '\0');
  while (true) {
    TRY(await(POLLIN));
    const ssize_t size = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (size >= 0) return bytes.substr(0, static_cast<std::size_t>(size));
    if (errno != EAGAIN) return fail("{}", error_text());
  }
}

Result<> Conversation::await(short event) {
  pollfd watched{socket_.get(), event, 0};
  if (instant() < deadline_ &&
      TEMP_FAILURE_RETRY(::poll(&watched, 1, milliseconds_until(deadline_))) == 1) {
    return {};
  }
  return fail("no answer came in time");
}

}  // namespace towline::io
