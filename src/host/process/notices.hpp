// How `task notify` reaches its worker: one datagram there, and one back.
//
// The socket is in the abstract namespace, so there is no file to leave behind. Any process can
// send to it, but only tasks know the secret, which is part of their access key.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/ids.hpp"
#include "io/event_loop.hpp"

namespace towline::host {

class NoticeBox {
 public:
  // False refuses the notice.
  using Accept = std::function<bool(const Attempt&, std::string)>;

  static Result<std::unique_ptr<NoticeBox>> open();

  // An attempt's access key is this followed by its name.
  [[nodiscard]] std::string key_prefix() const { return address_ + ":" + secret_; }
  void listen(io::EventLoop& loop, Accept accept);

 private:
  void receive(const Accept& accept) const;

  std::string address_;
  std::string secret_;
  io::Fd socket_;
  std::optional<io::Watch> watch_;
};

// Returns once the worker has the message, so that those of one task stay in order.
Result<> send_notice(std::string_view access_key, std::string_view message);

}  // namespace towline::host
