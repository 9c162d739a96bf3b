#include "core/cloud/faults.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kFaultBytes = 1000;
constexpr int kTooManyRequests = 429;
constexpr int kServerError = 500;

constexpr std::array kKnownCodes = std::to_array<std::pair<std::string_view, FaultKind>>({
    {CloudFault::kNotSent, FaultKind::transient},
    {"RequestLimitExceeded", FaultKind::transient},
    {"RequestResourceCountExceeded", FaultKind::transient},
    {"Throttling", FaultKind::transient},
    {"RequestExpired", FaultKind::transient},
    {"ExpiredToken", FaultKind::transient},
    {CloudFault::kNoReply, FaultKind::unknown},
    {"InternalError", FaultKind::unknown},
    {"Unavailable", FaultKind::unknown},
    {"IdempotentCallInProgress", FaultKind::unknown},
    {"IdempotentParameterMismatch", FaultKind::repeated},
    {"IdempotentInstanceTerminated", FaultKind::repeated},
    {"InsufficientInstanceCapacity", FaultKind::capacity},
    {"InsufficientHostCapacity", FaultKind::capacity},
    {"InsufficientReservedInstanceCapacity", FaultKind::capacity},
    {"InsufficientCapacity", FaultKind::capacity},
    {"InsufficientFreeAddressesInSubnet", FaultKind::capacity},
    {"UnfulfillableCapacity", FaultKind::capacity},
    {"MaxSpotInstanceCountExceeded", FaultKind::capacity},
    {"SpotMaxPriceTooLow", FaultKind::capacity},
    {"Unsupported", FaultKind::capacity},
    {"VcpuLimitExceeded", FaultKind::quota},
    {"InstanceLimitExceeded", FaultKind::quota},
    {"InvalidInstanceID.NotFound", FaultKind::bad_id},
    {"InvalidInstanceID.Malformed", FaultKind::bad_id},
    {"OperationNotPermitted", FaultKind::bad_id},
});

}  // namespace

// The code comes first, since a lack of capacity can have the status 500.
FaultKind kind_of(const CloudFault& fault) {
  for (const auto& [code, kind] : kKnownCodes) {
    if (code == fault.code) return kind;
  }
  if (fault.status == kTooManyRequests) return FaultKind::transient;
  return fault.status >= kServerError ? FaultKind::unknown : FaultKind::refusal;
}

bool call_for_a_repeat(std::span<const CloudFault> faults) {
  const auto has = [&](FaultKind kind) { return std::ranges::count(faults, kind, kind_of) > 0; };
  return !has(FaultKind::repeated) && (has(FaultKind::unknown) || has(FaultKind::transient));
}

bool may_be_about_one_id(const CloudFault& fault) {
  return kind_of(fault) == FaultKind::bad_id || fault.code == "UnauthorizedOperation";
}

std::string describe(const CloudFault& fault) {
  std::string message = printable(head(trim(fault.message), kFaultBytes));
  if (fault.code == CloudFault::kNotSent || fault.code == CloudFault::kNoReply) return message;
  return fmt::format("EC2 says {}: {}", printable(head(fault.code, kFaultBytes)), message);
}

}  // namespace towline::core
