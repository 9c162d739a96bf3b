// Why a worker or a client cannot reach its server.
#pragma once

#include <cstdint>
#include <string>

namespace towline::core {

struct Outage {
  enum class Kind : std::uint8_t {
    broken,    // The connection failed, which says nothing about the server.
    silent,    // No answer in time, which says nothing either.
    absent,    // The server that we knew is not there now.
    rejected,  // The wrong key, role or protocol.
    ended,     // The run is over; no server will resume it unasked.
  };

  Kind kind = Kind::broken;
  std::string detail;
};

}  // namespace towline::core
