#include "core/cards/inventory.hpp"

#include <ranges>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"

namespace towline::core {

Cards list_cards(const pb::Hardware& hardware, const std::vector<pb::Card>& known_to_drivers,
                 std::uint64_t tolerance) {
  Cards cards;
  // By name, AMD's would come first. On a machine with both, "gpu0" is more likely NVIDIA's.
  for (const pb::Resource& resource : std::views::reverse(hardware.resources())) {
    const std::string& kind = resource.name();
    if (!is_gpu_resource(kind) || cards.size() + (total_of(resource) / kUnit) > limits::kCards) {
      continue;
    }
    Cards driven;
    for (const pb::Card& each : known_to_drivers) {
      if (each.resource() == kind || (kind == "gpus" && cards.empty())) *driven.Add() = each;
    }
    const std::string stem = cards.empty() ? "gpu" : kind.substr(kind.find('/') + 1);
    std::uint32_t unit = 0;
    for (const std::vector<std::string>& group : labels_of(resource)) {
      for (const std::string& label : group) {
        pb::Card& card = *cards.Add();
        if (const auto at = find_card(driven, label)) card = driven[static_cast<int>(*at)];
        const std::string number = card.name().empty() ? label : card.name().substr(3);
        card.set_name(card.name().empty() && !parse_uint(label) ? label : stem + number);
        card.set_resource(kind);
        card.set_label(label);
        card.set_unit(unit++);
        card.set_tolerance(tolerance);
      }
    }
  }
  return cards;
}

}  // namespace towline::core
