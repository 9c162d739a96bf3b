// What EC2's errors mean.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/cloud/api.hpp"

namespace towline::core {

enum class FaultKind : std::uint8_t {
  transient,  // Nothing was done, and the same request may work later.
  unknown,    // It may have been done.
  repeated,   // It was done before, and EC2 will not say with what result.
  capacity,
  quota,
  bad_id,  // One of the instances spoils the request for all.
  refusal,
};

FaultKind kind_of(const CloudFault& fault);

// Whether a launch that gave only these is to be sent again as it was.
bool call_for_a_repeat(std::span<const CloudFault> faults);
// A policy that looks at an instance's tags also refuses an id that has none, being unknown.
bool may_be_about_one_id(const CloudFault& fault);
std::string describe(const CloudFault& fault);

}  // namespace towline::core
