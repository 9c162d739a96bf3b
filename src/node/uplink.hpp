// A worker's or a client's link to the server, replaced whenever it ends.
#pragma once

#include <optional>
#include <string>

#include "core/model/outage.hpp"
#include "link/protocol/types.hpp"

namespace towline::link {
class Endpoint;
}

namespace towline::node {

class Uplink {
 public:
  struct News {
    enum class Kind : std::uint8_t { linked, resumed, outage, lane_down, lane_up, message };
    Kind kind{};
    core::Outage outage;
    std::string message;  // Of a lane, words for people.
  };

  Uplink(Instant now, link::Endpoint& endpoint, link::DialOptions options);

  std::optional<News> next(Instant now);

  // A message is meant for the link that was last announced, and is dropped if that has ended.
  void send(std::string message, link::Channel channel = link::Channel::ordinary);
  void close(Instant now);

 private:
  std::optional<News> translate(Instant now, const link::Event& event);

  link::Endpoint& endpoint_;
  link::DialOptions options_;
  link::LinkId link_;
  bool is_open_ = false;
  bool is_readable_ = false;
  bool is_closing_ = false;
};

}  // namespace towline::node
