#include "app/http/web_server.hpp"

#include "base/limits.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"

namespace towline::app {
namespace {

// A browser sends the cookies of every other program on localhost along.
constexpr std::size_t kMostRequestBytes = 64 * limits::kKiB;
constexpr Duration kPauseWithoutDescriptors = 200ms;

std::string bytes_of(const WebReply& reply) {
  const std::string fields = fmt::format(
      "Content-Type: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n{}",
      reply.type, reply.fields);
  return http_reply_head(reply.status, reply.body.size(), fields) + reply.body;
}

}  // namespace

WebServer::WebServer(io::EventLoop& loop, io::Fd listener, Handler handler)
    : listener_(std::move(listener)),
      watch_(loop, listener_, io::Watch::For::reading, [this] { accept(); }),
      handler_(std::move(handler)),
      visits_(loop, kMostRequestBytes) {}

void WebServer::accept() {
  io::Fd socket = io::accept_from(listener_);
  if (!socket) {
    if (errno != EMFILE && errno != ENFILE) return;
    watch_.want(io::Watch::For::nothing);
    accepts_again_at_ = io::instant() + kPauseWithoutDescriptors;
    return;
  }
  const Ip reached_at = io::local_ip(socket);
  visits_.receive(std::move(socket), [this, reached_at, is_heard = false](Visit& visit) mutable {
    const auto head = is_heard ? std::nullopt : parse_http_head(visit.unread);
    if (!head) return true;
    is_heard = true;
    visit.unsent = reply_to({visit.id, *head, reached_at}).transform(bytes_of).value_or("");
    visit.is_answered = !visit.unsent.empty();
    return true;
  });
}

std::optional<WebReply> WebServer::reply_to(const WebRequest& request) const {
  if (request.head.path.empty()) return WebReply{http::kBadRequest, "That is no HTTP request.\n"};
  if (request.head.method == "GET") return handler_(request);
  return WebReply{.status = http::kNotAllowed, .fields = "Allow: GET\r\n"};
}

void WebServer::answer(VisitId id, const WebReply& reply) { visits_.answer(id, bytes_of(reply)); }

Deadline WebServer::sweep(Instant now) {
  if (is_due(accepts_again_at_, now)) {
    accepts_again_at_.reset();
    watch_.want(io::Watch::For::reading);
  }
  return earliest({accepts_again_at_, visits_.sweep(now)});
}

std::string url_of(const WebAddress& address) {
  if (address.ip.bytes != Ip{}.bytes) return "http://" + address.ip.text(address.port);
  return fmt::format("http://{}:{}", io::hostname(), address.port);
}

}  // namespace towline::app
