#include "core/slurm/updates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/text.hpp"

namespace towline::core {
namespace {

// An argument stays well under Linux's 128 KiB, even with the longest names.
constexpr std::size_t kNodesPerUpdate = 1000;
constexpr std::size_t kReasonBytes = 200;

template <class Item, class Visit>
void in_batches(const std::vector<Item>& items, const Visit& visit) {
  for (std::size_t first = 0; first < items.size(); first += kNodesPerUpdate) {
    visit(std::span{items}.subspan(first, std::min(kNodesPerUpdate, items.size() - first)));
  }
}

template <class Item, class Part = std::identity>
std::string listed(std::string_view key, std::span<const Item> items, Part part = {}) {
  std::string text{key};
  for (char before = '='; const Item& item : items) {
    text += std::exchange(before, ',');
    text += std::invoke(part, item);
  }
  return text;
}

}  // namespace

void NodeUpdates::set_state(const std::string& node, std::string state, std::string_view why,
                            std::string_view code) {
  std::string reason;
  if (!code.empty()) reason = fmt::format("(Code:{})", code);
  if (!why.empty()) reason += fmt::format("{}{}", kOurReason, why);
  reason = head(printable(reason), kReasonBytes);
  std::ranges::replace_if(reason, [](char letter) { return letter == '\n' || letter == '"'; }, ' ');
  by_state_and_reason_[{std::move(state), std::move(reason)}].push_back(node);
}

std::vector<Scontrol> NodeUpdates::commands(Binding binding) const {
  const std::string_view id_key = binding == Binding::through_extra ? "extra" : "instanceid";
  std::string lines;
  for (const std::string& node : unbinds_) {
    lines += fmt::format("update nodename={0} nodeaddr={0} nodehostname={0} {1}=\n", node, id_key);
  }
  for (const Bind& each : binding == Binding::in_batches ? std::span<const Bind>{} : binds_) {
    lines += fmt::format("update nodename={} nodeaddr={} {}={}\n", each.node, each.address, id_key,
                         each.instance);
  }
  std::vector<Scontrol> commands;
  if (!lines.empty()) commands.push_back({.input = std::move(lines)});
  in_batches(binds_, [&](std::span<const Bind> batch) {
    if (binding != Binding::in_batches) return;
    commands.push_back(
        {{"update", listed("nodename", batch, &Bind::node),
          listed("nodeaddr", batch, &Bind::address), listed(id_key, batch, &Bind::instance)}});
  });
  for (const auto& entry : by_state_and_reason_) {
    in_batches(entry.second, [&](std::span<const std::string> batch) {
      const auto& [state, reason] = entry.first;
      commands.push_back({{"update", listed("nodename", batch), "state=" + state}});
      if (!reason.empty()) commands.back().args.push_back("reason=" + reason);
    });
  }
  return commands;
}

}  // namespace towline::core
