#include "host/cards/drivers.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/worker/launch.hpp"
#include "core/worker/vendors.hpp"
#include "host/cards/amd.hpp"
#include "host/cards/nvml.hpp"
#include "host/hardware/kernel_files.hpp"
#include "host/process/tree.hpp"
#include "io/background.hpp"

namespace towline::host {
namespace {

constexpr int kMostAncestors = 64;

// A program can overwrite its environment, so those above it are asked too.
std::optional<Attempt> trace_holder(pid_t pid, const HolderMarks& marks) {
  const std::string mark = fmt::format("{}={}:", core::kHolderVariable, marks.door);
  for (int step = 0; pid > 1 && step < kMostAncestors; ++step, pid = parent_of(pid)) {
    if (const Attempt* lease = find_in(marks.leases, pid)) return *lease;
    const std::string variables = environment_of(pid);
    for (const std::string_view variable : split(variables, '\0')) {
      if (variable.starts_with(mark)) return core::attempt_named(variable.substr(mark.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

const std::vector<pb::Card>& find_cards() {
  static const std::vector<pb::Card> cards = [] {
    std::vector<pb::Card> found;
    // Threads that the library starts are then deaf to signals too.
    std::thread asker = io::make_thread([&] { found = find_nvidia_cards(); });
    if (asker.joinable()) asker.join();
    std::ranges::move(find_amd_cards(), std::back_inserter(found));
    return found;
  }();
  return cards;
}

std::vector<core::CardReading> read_cards(const core::Cards& cards, const HolderMarks& marks) {
  std::vector<core::CardReading> readings;
  for (const pb::Card& card : cards) {
    core::CardReading& reading = readings.emplace_back();
    if (!card.has_driver()) continue;
    const bool is_amds = std::ranges::any_of(find_cards(), [&](const pb::Card& each) {
      return each.resource() == core::kAmd.resource && each.pci() == card.pci();
    });
    reading = is_amds ? read_amd_card(card) : read_nvidia_card(card);
    for (core::CardReading::Process& process : reading.processes) {
      process.name = read_kernel_file(fmt::format("/proc/{}/comm", process.pid));
      process.owner = trace_holder(static_cast<pid_t>(process.pid), marks);
    }
    std::erase_if(reading.processes, [](const auto& process) { return process.name.empty(); });
  }
  return readings;
}

}  // namespace towline::host
