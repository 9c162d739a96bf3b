#include "host/cards/amd.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/worker/vendors.hpp"
#include "host/hardware/kernel_files.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

constexpr std::string_view kAmdDevices = "/sys/bus/pci/drivers/amdgpu";

std::optional<std::uint64_t> number_in(const std::string& path) {
  const auto numbers = numbers_in(read_kernel_file(path));
  return numbers.empty() ? std::nullopt : std::optional{numbers.front()};
}

// "12 KiB".
std::uint64_t bytes_in(std::string_view text) {
  const auto numbers = numbers_in(text);
  const std::uint64_t unit = text.ends_with("KiB") ? limits::kKiB : 1;
  return numbers.empty() ? 0 : numbers.front() * (text.ends_with("MiB") ? limits::kMiB : unit);
}

// Several descriptors, also of several processes, can show one client.
std::uint64_t memory_of(const std::string& process, const std::string& pci,
                        std::set<std::string>& clients) {
  std::uint64_t bytes = 0;
  for (const std::string& fd : io::names_in(process + "/fdinfo")) {
    const std::string info = read_kernel_file(fmt::format("{}/fdinfo/{}", process, fd));
    if (!info.contains(pci)) continue;
    std::map<std::string_view, std::string_view> fields;
    for (const std::string_view line : split(info, '\n')) {
      fields[line.substr(0, line.find(':'))] = trim(line.substr(line.find(':') + 1));
    }
    if (fields["drm-pdev"] != pci || !clients.emplace(fields["drm-client-id"]).second) continue;
    bytes += bytes_in(
        fields[fields.contains("drm-resident-vram") ? "drm-resident-vram" : "drm-memory-vram"]);
  }
  return bytes;
}

}  // namespace

std::vector<pb::Card> find_amd_cards(const std::string& root) {
  const std::string directory = root + std::string{kAmdDevices};
  std::vector<std::string> names = io::names_in(directory);
  std::ranges::sort(names);
  std::vector<pb::Card> cards;
  for (const std::string& pci : names) {
    const std::string device = fmt::format("{}/{}/", directory, pci);
    const auto memory = number_in(device + "mem_info_vram_total");
    if (!memory) continue;
    pb::Card& card = cards.emplace_back();
    card.set_label(std::to_string(cards.size() - 1));
    card.set_name("gpu" + card.label());
    card.set_resource(std::string{core::kAmd.resource});
    card.set_pci(pci);
    card.set_has_driver(true);
    card.set_model(read_kernel_file(device + "product_name"));
    card.set_memory(*memory);
    const std::string id = read_kernel_file(device + "unique_id");
    if (!id.empty()) card.set_uuid("GPU-" + id);
  }
  return cards;
}

core::CardReading read_amd_card(const pb::Card& card, const std::string& root) {
  const std::string device = fmt::format("{}{}/{}", root, kAmdDevices, card.pci());
  if (!io::exists(device)) return {pb::CardState::LOST, "the driver has lost it"};
  const auto used = number_in(device + "/mem_info_vram_used");
  if (!used) return {pb::CardState::UNKNOWN, "its mem_info_vram_used cannot be read"};
  core::CardReading reading{.used = *used};
  // Looking into every process is dear, and changes nothing while the card counts as empty.
  if (*used <= card.tolerance()) return reading;
  std::set<std::string> clients;
  for (const std::string& name : io::names_in(root + "/proc")) {
    const auto pid = parse_uint(name);
    const auto bytes =
        pid ? memory_of(fmt::format("{}/proc/{}", root, name), card.pci(), clients) : 0;
    if (pid && bytes > 0) reading.processes.push_back({.pid = *pid, .bytes = bytes});
  }
  return reading;
}

}  // namespace towline::host
