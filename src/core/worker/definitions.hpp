// The grammar in which a worker is told its resources. docs/resources.md has it.
//
// What is well formed may still make no sense, such as a repeated label: see hardware.hpp.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "resources.pb.h"

namespace towline::core {

using LabelGroups = std::vector<std::vector<std::string>>;

struct NamedCoupling {
  struct Side {
    std::string resource;
    std::uint32_t group = 0;
  };

  Side one;
  Side other;
  std::uint32_t weight = 256;
};

// "fpga=[a,b]", "mem=sum(500)".
Result<pb::Resource> parse_resource_definition(std::string_view text);
// What follows "cpus=", or a count.
Result<pb::Resource> parse_cpus_definition(std::string_view text);
// "cpus[0]:gpus[0],cpus[1]:gpus[1]=64".
Result<std::vector<NamedCoupling>> parse_couplings(std::string_view text);

// What follows the "=".
std::string definition_of(const pb::Resource& resource);

// One group makes a list.
pb::Resource make_groups(std::string_view name, const LabelGroups& groups);
// The units 0 to `count` - 1.
pb::Resource make_range(std::string_view name, std::uint32_t count);
pb::Resource make_sum(std::string_view name, std::uint64_t size);
// None of a sum.
LabelGroups labels_of(const pb::Resource& resource);

}  // namespace towline::core
