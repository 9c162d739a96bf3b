// Answers GET requests on a port of its own.
#pragma once

#include "app/http/head.hpp"
#include "app/http/visits.hpp"
#include "base/ip.hpp"

namespace towline::app {

struct WebAddress {
  Ip ip = kLoopback;
  std::uint16_t port = 0;
};

struct WebRequest {
  VisitId id{};
  HttpHead head;
  Ip reached_at;
};

struct WebReply {
  std::string_view status = http::kOk;
  std::string body;
  std::string_view type = "text/plain; charset=utf-8";
  std::string fields;  // As for http_reply_head().
};

class WebServer {
 public:
  // If it gives none, answer() is to follow.
  using Handler = std::function<std::optional<WebReply>(const WebRequest&)>;

  WebServer(io::EventLoop& loop, io::Fd listener, Handler handler);

  void answer(VisitId id, const WebReply& reply);
  // Gives when to come again.
  Deadline sweep(Instant now);

 private:
  void accept();
  [[nodiscard]] std::optional<WebReply> reply_to(const WebRequest& request) const;

  io::Fd listener_;
  io::Watch watch_;
  Deadline accepts_again_at_;
  Handler handler_;
  Visits visits_;
};

// With this machine's name in place of an address that stands for all.
std::string url_of(const WebAddress& address);

}  // namespace towline::app
