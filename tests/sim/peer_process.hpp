// A program on the link library. It checks each message and each event that it gets.
#pragma once

#include <array>
#include <optional>

#include "sim/network.hpp"

namespace towline::sim {

inline constexpr Duration kLostAfter = 5min;

class PeerProcess : public Process {
 public:
  using Counts = std::array<std::uint32_t, 2>;  // By channel.

  PeerProcess(Network& network, Machine* machine);

  void dial(const link::Whereabouts& peer, const link::Recovery& recovery);
  void send(link::Channel channel);
  void close();
  void pause_reading(Duration span);

  [[nodiscard]] std::vector<link::LaneStatus> lanes() const { return endpoint.lanes_of(link_); }

  Counts sent{};
  Counts received{};
  std::optional<link::Event> last_event;

 private:
  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return reads_again_at_; }
  void on_event(const link::Event& event);
  void check(const std::string& message);

  link::LinkId link_{};
  bool has_opened_ = false;
  bool is_closing_ = false;
  Deadline reads_again_at_;
};

}  // namespace towline::sim
