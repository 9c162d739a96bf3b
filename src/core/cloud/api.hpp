// What a pool asks of EC2, and what it may hear back. An answer holds EC2's own words: what they
// mean, and whether to ask again, is for the pool to decide.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet.pb.h"

namespace towline::core {

inline constexpr std::string_view kOwnerTag = "towline:owner";  // The recipe's owner.
inline constexpr std::string_view kOrderTag = "towline:order";  // The order's token, in hex.

struct CloudCall {
  enum class Kind : std::uint8_t {
    launch,     // The queue's order. A repeat makes the same request.
    list,       // One page of the instances with the owner's tag, in any state.
    terminate,  // At most 1,000 ids.
    health,     // At most 100 ids.
    check,      // Whether the recipe would work. It launches nothing.
  };

  Kind kind{};
  pb::Queue queue;
  std::vector<std::string> ids;
  std::string page;  // From the answer before, or empty for the first.
};

struct CloudFault {
  // The request was never sent, for want of credentials or a connection, say.
  static constexpr std::string_view kNotSent = "NotSent";
  // It may have been, and no answer that can be read came back.
  static constexpr std::string_view kNoReply = "NoReply";

  std::string code;  // EC2's, or one of those.
  std::string message;
  int status = 0;                    // Of HTTP.
  std::optional<pb::Market> market;  // If EC2 says where capacity was lacking.
};

// Only the id is sure to be there.
struct InstanceReport {
  std::string id;
  pb::Instance::Phase phase = pb::Instance::UNLISTED;
  std::uint64_t token = 0;  // From its order's tag.
  std::string owner;        // From its owner's tag.
  pb::Market market;
  std::string address;
  std::string reason;  // The code of its last change of state: "Server.SpotInstanceTermination".
};

struct HealthReport {
  struct Event {
    std::string code;
    std::string description;
  };

  std::string id;
  std::string instance_status;  // "ok", "impaired", "initializing" and so on.
  std::string system_status;
  std::vector<Event> events;
};

struct CloudAnswer {
  std::vector<InstanceReport> instances;  // Launched, listed, or told to terminate.
  std::vector<HealthReport> health;
  std::string next_page;
  std::vector<CloudFault> faults;  // A launch can have both these and instances.
};

}  // namespace towline::core
