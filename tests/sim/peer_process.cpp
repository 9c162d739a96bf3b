#include "sim/peer_process.hpp"

#include "base/ids.hpp"

namespace towline::sim {
namespace {

// Some span several chunks, each of which is unlike the others.
std::string message_for(link::Channel channel, std::uint32_t number) {
  std::string message = fmt::format("{}{}", raw(channel), number);
  if (channel == link::Channel::urgent || number % 5 != 1) return message;
  for (std::uint32_t part = 0; part <= number % 7; ++part) {
    message.append(40'000, static_cast<char>(number + part));
  }
  return message;
}

}  // namespace

PeerProcess::PeerProcess(Network& network, Machine* machine)
    : Process(network, {}, machine,
              {.linger = kLostAfter,
               .close_timeout = std::nullopt,
               .peers_never_restart = true,
               .own_port = 1}) {
  this->machine.listener = this;
}

void PeerProcess::dial(const link::Whereabouts& peer, const link::Recovery& recovery) {
  link_ = endpoint.dial(now().instant, {.recovery = recovery}, peer);
}

void PeerProcess::send(link::Channel channel) {
  post([this, channel] {
    std::uint32_t& count = sent.at(raw(channel));
    if (endpoint.send(link_, message_for(channel, count), channel)) ++count;
  });
}

void PeerProcess::close() {
  post([this] { is_closing_ = true; });
}

void PeerProcess::pause_reading(Duration span) {
  post([this, end = now().instant + span] { reads_again_at_ = end; });
}

void PeerProcess::step() {
  if (is_due(reads_again_at_, now().instant)) reads_again_at_.reset();
  while (const auto event = endpoint.next_event()) on_event(*event);
  while (const auto message =
             reads_again_at_ ? std::nullopt : endpoint.receive(now().instant, link_)) {
    check(*message);
  }
  if (is_closing_) endpoint.close(now().instant, link_);
  for (const link::LaneStatus& lane : lanes()) {
    if (lane.state == link::LaneStatus::State::stalled) timeline.probe("lane stalled");
  }
  if (last_event) exit();
}

void PeerProcess::on_event(const link::Event& event) {
  using enum link::Event::Kind;
  if (event.kind != readable) {
    timeline.trace("peer {}: event {} {}", machine.rails[0].ip.text(), raw(event.kind),
                   event.fault.detail);
  }
  require(!last_event, "there was news of a link after its end");
  if (event.kind == opened) {
    require(!std::exchange(has_opened_, true), "a link opened twice");
    link_ = event.link;
  }
  if (event.kind == lane_up) timeline.probe("lane rebuilt");
  if (event.kind == interrupted && !has_opened_) timeline.probe("handshake broken");
  if (event.kind == interrupted && is_closing_) timeline.probe("close broken");
  if (event.kind == lane_down && event.fault.detail.contains("cannot be built")) {
    timeline.probe("recovery broken");
  }
  if (event.kind == closed || event.kind == lost) last_event = event;
}

void PeerProcess::check(const std::string& message) {
  const auto channel = message.starts_with('0') ? link::Channel::ordinary : link::Channel::urgent;
  std::uint32_t& count = received.at(raw(channel));
  require(message == message_for(channel, count), "message {} came out of order, twice or damaged",
          count);
  ++count;
}

}  // namespace towline::sim
