// What the fleet asks of a provider of machines, and what it may hear back.
//
// A provider may be slow, lose a reply, lag behind its own truth, or forget what has ended. For
// each queue, at most one call of each kind is under way.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "fleet.pb.h"

namespace towline::core {

struct ProviderCall {
  enum class Kind : std::uint8_t {
    launch,  // One allocation, marked with its token.
    list,    // Those without an id are to be sought by their token.
    cancel,  // One that is gone already counts as canceled.
  };

  Kind kind{};
  pb::Queue queue;
  std::vector<pb::Allocation> allocations;
};

enum class Standing : std::uint8_t {
  unknown,  // It exists, in a state that we have never heard of.
  waiting,  // Also when a person has held it.
  stuck,    // The provider has held it after a failure, and will not start it by itself.
  running,  // Also while it is suspended, or being cleaned up.
  // From here on its processes are dead.
  completed,
  expired,
  preempted,
  canceled,
  failed,
};

struct Sighting {
  std::uint32_t number = 0;
  std::string id;
  Standing standing = Standing::unknown;
  std::string detail;  // In the provider's words: "PENDING (Priority)".
};

struct ProviderAnswer {
  std::vector<Sighting> sightings;   // What was launched, found or canceled.
  std::optional<std::string> error;  // A list that has one proves nothing.
  bool is_refusal = false;           // The provider itself said no to a launch.
};

}  // namespace towline::core
