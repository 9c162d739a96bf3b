#include "node/uplink.hpp"

#include "link/protocol/endpoint.hpp"

namespace towline::node {
namespace {

// Keeps a peer that accepts links and then ends them from making us spin.
constexpr Duration kRelinkDelay = 20ms;

core::Outage outage_from(const link::Fault& fault) {
  using enum link::Fault::Kind;
  using Kind = core::Outage::Kind;
  switch (fault.kind) {
    case broken:
      return {Kind::broken, fmt::format("the connection to the server failed: {}", fault.detail)};
    case silent:
      return {Kind::silent, fmt::format("the server is silent ({}); it may be frozen or "
                                        "overloaded, or a firewall may hide its port",
                                        fault.detail)};
    case refused:
      return {Kind::absent, fmt::format("no server is running ({}); `towline server start` resumes "
                                        "the run where it was, and with --fresh begins a new one",
                                        fault.detail)};
    case wrong_key:
    case incompatible:
      return {Kind::rejected,
              fmt::format("cannot use the server at {}; check --server-dir, or copy the server's "
                          "access file again",
                          fault.detail)};
    case withdrawn:
      break;
  }
  return {Kind::ended, fault.detail};
}

}  // namespace

Uplink::Uplink(Instant now, link::Endpoint& endpoint, link::DialOptions options)
    : endpoint_(endpoint), options_(options), link_(endpoint.dial(now, options)) {
  options_.delay = kRelinkDelay;
}

std::optional<Uplink::News> Uplink::next(Instant now) {
  while (true) {
    if (auto message = is_readable_ ? endpoint_.receive(now, link_) : std::nullopt) {
      return News{.kind = News::Kind::message, .message = *std::move(message)};
    }
    is_readable_ = false;
    const auto event = endpoint_.next_event();
    if (!event) return std::nullopt;
    if (auto news = translate(now, *event)) return news;
  }
}

std::optional<Uplink::News> Uplink::translate(Instant now, const link::Event& event) {
  using enum link::Event::Kind;
  switch (event.kind) {
    case opened:
      is_open_ = true;
      return News{.kind = News::Kind::linked};
    case resumed:
      return News{.kind = News::Kind::resumed};
    case readable:
      is_readable_ = true;
      return std::nullopt;
    case lane_down:
    case lane_up:
      if (is_closing_ || event.is_about_only_lane) return std::nullopt;
      return News{.kind = event.kind == lane_up ? News::Kind::lane_up : News::Kind::lane_down,
                  .message = event.fault.detail};
    case interrupted:
      if (is_closing_) endpoint_.abort(link_);  // A mere goodbye is not worth a new connection.
      return News{.kind = News::Kind::outage, .outage = outage_from(event.fault)};
    case closed:
    case lost:
      break;
  }
  is_open_ = false;
  if (!is_closing_) link_ = endpoint_.dial(now, options_);
  return News{.kind = News::Kind::outage,
              .outage = {core::Outage::Kind::absent, "the server has gone away"}};
}

void Uplink::send(std::string message, link::Channel channel) {
  if (is_open_) endpoint_.send(link_, std::move(message), channel);
}

void Uplink::close(Instant now) {
  is_closing_ = true;
  endpoint_.close_all(now);
}

}  // namespace towline::node
