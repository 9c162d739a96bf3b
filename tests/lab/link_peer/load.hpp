// Threads that keep sending to one peer, until the Load is destroyed or the peer is gone.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <towline/link.hpp>
#include <vector>

namespace lab {

class Load {
 public:
  enum class Weight : std::uint8_t {
    light,  // About 1 MB/s.
    heavy,  // All that the link takes.
  };

  // Counts in `sent` each message that the hub accepts.
  Load(towline::link::Hub& hub, towline::link::Peer peer, Weight weight,
       std::atomic<std::uint64_t>& sent);

 private:
  std::vector<std::jthread> senders_;
};

}  // namespace lab
