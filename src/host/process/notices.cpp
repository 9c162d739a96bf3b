#include "host/process/notices.hpp"

#include <array>

#include "base/limits.hpp"
#include "core/worker/launch.hpp"
#include "io/local_socket.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr char kAccepted = 'y';
constexpr char kRefused = 'n';
constexpr timeval kPatience{.tv_sec = 60};

using io::LocalAddress;

}  // namespace

Result<std::unique_ptr<NoticeBox>> NoticeBox::open() {
  auto box = std::make_unique<NoticeBox>();
  box->address_ = fmt::format("@towline-{:016x}", io::random_number());
  box->secret_ = fmt::format("{:016x}{:016x}-", io::random_number(), io::random_number());
  box->socket_ = TRY(io::bound_socket(LocalAddress{box->address_}, SOCK_DGRAM | SOCK_NONBLOCK));
  return box;
}

void NoticeBox::listen(io::EventLoop& loop, Accept accept) {
  watch_.emplace(loop, socket_, io::Watch::For::reading,
                 [this, accept = std::move(accept)] { receive(accept); });
}

// A datagram is the key's token, a newline and the message.
void NoticeBox::receive(const Accept& accept) const {
  std::array<char, 2 * limits::kNoticeBytes> buffer;
  LocalAddress sender;
  const ssize_t size =
      ::recvfrom(socket_.get(), buffer.data(), buffer.size(), 0, sender.get(), &sender.size);
  if (size < 0) return;
  const std::string_view datagram{buffer.data(), static_cast<std::size_t>(size)};
  const std::string_view token = datagram.substr(0, datagram.find('\n'));
  const std::string_view message = datagram.substr(std::min(token.size() + 1, datagram.size()));
  const auto attempt =
      token.starts_with(secret_) ? core::attempt_named(token.substr(secret_.size())) : std::nullopt;
  const bool is_accepted =
      attempt && message.size() <= limits::kNoticeBytes && accept(*attempt, std::string{message});
  ::sendto(socket_.get(), is_accepted ? &kAccepted : &kRefused, 1, MSG_NOSIGNAL, sender.get(),
           sender.size);
}

Result<> send_notice(std::string_view access_key, std::string_view message) {
  if (message.size() > limits::kNoticeBytes) {
    return fail("the message is too large: it has {} bytes, and the limit is {}", message.size(),
                limits::kNoticeBytes);
  }
  const std::size_t colon = access_key.rfind(':');
  if (!access_key.starts_with('@') || colon == std::string_view::npos) {
    return fail("HQ_ACCESS_KEY is not as a Towline worker sets it");
  }
  const io::Fd socket = TRY(io::bound_socket(LocalAddress{""}, SOCK_DGRAM));
  for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    ::setsockopt(socket.get(), SOL_SOCKET, direction, &kPatience, sizeof kPatience);
  }
  LocalAddress worker{access_key.substr(0, colon)};
  const std::string datagram = fmt::format("{}\n{}", access_key.substr(colon + 1), message);
  char answer = 0;
  if (::connect(socket.get(), worker.get(), worker.size) != 0 ||
      TEMP_FAILURE_RETRY(::send(socket.get(), datagram.data(), datagram.size(), MSG_NOSIGNAL)) <
          0 ||
      TEMP_FAILURE_RETRY(::recv(socket.get(), &answer, 1, 0)) < 0) {
    return io::fail_with_errno("cannot reach the task's worker, which must be on this machine");
  }
  if (answer != kAccepted) return fail("the worker runs no task with this HQ_ACCESS_KEY");
  return {};
}

}  // namespace towline::host
