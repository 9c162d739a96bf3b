// A host, and how it is attached to each of the networks ("rails").
#pragma once

#include <vector>

#include "base/ip.hpp"
#include "base/time.hpp"

namespace towline::sim {

class Process;

struct Attachment {
  Ip ip;
  Instant down_until;  // The host knows of this, and of the others it does not.
  Instant deaf_until;
  Instant mute_until;
};

struct Machine {
  [[nodiscard]] std::vector<Nic> nics(Instant now) const;

  std::vector<Attachment> rails;
  std::vector<Process*> processes;
  Process* listener = nullptr;
};

}  // namespace towline::sim
