// What workers offer and tasks ask for.
//
// A request for nothing but whole cpus is kept as a number, and a worker states its cpus apart from
// its other hardware, so that peers and journals of the first release agree with ours. Only the
// functions here know that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/amount.hpp"
#include "model.pb.h"

namespace towline::core {

inline constexpr std::string_view kCpus = "cpus";
inline constexpr std::string_view kMemory = "mem";  // In MiB.

using Variants = std::vector<pb::Variant>;

// Never empty.
Variants variants_of(const pb::TaskSpec& task);
// Sorts each variant's needs.
void set_variants(pb::TaskSpec& task, Variants variants);
Result<> validate(const Variants& variants);

pb::Need make_need(std::string_view resource, Amount amount,
                   pb::Need::Policy policy = pb::Need::COMPACT);
// With a weight of 1.
pb::Variant make_variant(const std::vector<pb::Need>& needs);
// "2 compact", "0.5 tight!", "all".
std::string describe(const pb::Need& need);

pb::Hardware hardware_of(const pb::WorkerConfig& config);
void set_hardware(pb::WorkerConfig& config, pb::Hardware hardware);

Amount total_of(const pb::Resource& resource);
// 0 if there is no such resource.
Amount total_of(const pb::Hardware& hardware, std::string_view resource);

}  // namespace towline::core
