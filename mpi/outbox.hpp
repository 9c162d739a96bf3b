// What waits, in order, for room on the way to one rank. Nothing here blocks.
//
// It needs no bound of its own: each parcel belongs to an MPI operation that is not complete, and
// memory is copied only piece by piece, as the hub takes it.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <towline/link.hpp>
#include <vector>

#include "wire.hpp"

namespace towline::mpi {

class Fragment;

struct Parcel {
  // Sent first, as writes to `address`. It must stay as it is until the message is answered.
  std::string_view memory;
  std::uint64_t address = 0;
  Message message;
  Fragment* fragment = nullptr;  // That which the message came from, if any.
};

class Outbox {
 public:
  // True if the hub has taken all of it. Otherwise `flush` will report its fragment.
  bool send(link::Hub& hub, link::Peer link, Parcel parcel);
  void flush(link::Hub& hub, std::vector<Fragment*>& gone);
  [[nodiscard]] bool is_empty() const { return waiting_.empty(); }

 private:
  struct Waiting {
    link::Peer link;
    Parcel parcel;
  };

  bool hand_over(link::Hub& hub, link::Peer link, Parcel& parcel);

  std::deque<Waiting> waiting_;
  Message piece_;  // Of the first parcel's memory: copied, but not yet taken.
};

}  // namespace towline::mpi
