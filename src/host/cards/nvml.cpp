#include "host/cards/nvml.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <map>

#include "core/worker/vendors.hpp"
#include "io/log.hpp"

namespace towline::host {
namespace {

// NVML's own types, whose header comes only with the CUDA toolkit.
using Device = void*;
using NvmlText = std::array<char, 96>;

enum NvmlCode : std::uint8_t {
  kSuccess = 0,
  kUnsupported = 3,
  kNotFound = 6,
  kTooSmall = 7,
  kNoDriver = 9,
  kNoFunction = 13,
  kLost = 15,
  kNeedsReset = 16,
};

struct NvmlMemory {
  std::uint64_t total, free, used;
};

struct NvmlMemoryV2 {
  std::uint32_t version = 0x02000028;
  std::uint64_t total{}, reserved{}, free{}, used{};
};

struct NvmlProcess {
  std::uint32_t pid;
  std::uint64_t bytes;  // All ones if unknown.
  std::uint32_t gpu_instance, compute_instance;
};

struct NvmlPci {
  std::array<char, 16> legacy_id;
  std::array<std::uint32_t, 5> numbers;
  std::array<char, 32> id;
};

template <class... Args>
int nvml(const std::string& function, Args... args) {
  static void* const library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* const symbol = library != nullptr ? ::dlsym(library, ("nvml" + function).c_str()) : nullptr;
  if (symbol == nullptr) return library != nullptr ? kNoFunction : kNoDriver;
  return reinterpret_cast<int (*)(Args...)>(symbol)(args...);
}

std::string text_from(const char* function, Device device) {
  NvmlText text{};
  nvml(function, device, text.data(), static_cast<unsigned>(text.size() - 1));
  return text.data();
}

// Without what the driver reserves for itself, where it is new enough to say.
int read_memory(Device device, NvmlMemory& memory) {
  NvmlMemoryV2 newer;
  if (nvml("DeviceGetMemoryInfo_v2", device, &newer) != kSuccess) {
    return nvml("DeviceGetMemoryInfo", device, &memory);
  }
  memory = {newer.total - newer.reserved, newer.free, newer.used};
  return kSuccess;
}

// A process can be in several lists. Without them, the card's total still holds.
std::map<std::uint32_t, std::uint64_t> list_processes(Device device) {
  std::map<std::uint32_t, std::uint64_t> bytes_by_pid;
  for (const char* kind : {"Compute", "Graphics", "MPSCompute"}) {
    std::vector<NvmlProcess> list;
    unsigned count = 0;
    int code = kTooSmall;
    for (int tries = 0; code == kTooSmall && tries < 4; ++tries) {
      list.resize(count += 16);
      code = nvml(fmt::format("DeviceGet{}RunningProcesses_v3", kind), device, &count, list.data());
    }
    list.resize(code == kSuccess ? std::min<std::size_t>(count, list.size()) : 0);
    for (const NvmlProcess& each : list) {
      std::uint64_t& bytes = bytes_by_pid[each.pid];
      if (each.bytes != UINT64_MAX) bytes = std::max(bytes, each.bytes);
    }
  }
  return bytes_by_pid;
}

// Filled once, before any card is read. A search by UUID could trip over another card that is lost.
std::map<std::string, Device>& handles() {
  static std::map<std::string, Device> by_key;
  return by_key;
}

const std::string& key_of(const pb::Card& card) {
  return card.uuid().empty() ? card.label() : card.uuid();
}

// What a failing card does not tell stays empty.
pb::Card describe_device(Device device, const std::string& number) {
  pb::Card card;
  card.set_name("gpu" + number);
  card.set_resource(std::string{core::kNvidia.resource});
  card.set_label(number);
  card.set_has_driver(true);
  if (device == nullptr) return card;
  card.set_uuid(text_from("DeviceGetUUID", device));
  card.set_model(text_from("DeviceGetName", device));
  NvmlMemory memory{};
  // A part that shares the machine's memory has no figures of its own.
  if (read_memory(device, memory) == kUnsupported) {
    memory.total = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize());
  }
  card.set_memory(memory.total);
  handles()[key_of(card)] = device;
  return card;
}

void add_mig_instances(Device parent, unsigned index, std::vector<pb::Card>& cards) {
  unsigned most = 0;
  nvml("DeviceGetMaxMigDeviceCount", parent, &most);
  for (unsigned slot = 0; slot < most; ++slot) {
    Device instance = nullptr;
    if (nvml("DeviceGetMigDeviceHandleByIndex", parent, slot, &instance) != kSuccess) continue;
    pb::Card& card =
        cards.emplace_back(describe_device(instance, fmt::format("{}.{}", index, slot)));
    card.set_label(card.uuid());
  }
}

}  // namespace

std::vector<pb::Card> find_nvidia_cards() {
  static const int started = nvml("Init_v2");
  unsigned count = 0;
  const int code = started == kSuccess ? nvml("DeviceGetCount_v2", &count) : started;
  if (code != kSuccess && code != kNoDriver) {
    io::log(Level::warn, "NVML fails with code {}, so the memory of NVIDIA's cards is not watched",
            code);
  }
  std::vector<pb::Card> cards;
  for (unsigned index = 0; index < count; ++index) {
    Device device = nullptr;
    if (nvml("DeviceGetHandleByIndex_v2", index, &device) != kSuccess) {
      cards.push_back(describe_device(nullptr, std::to_string(index)));
      continue;
    }
    unsigned mig = 0;
    unsigned pending = 0;
    if (nvml("DeviceGetMigMode", device, &mig, &pending) == kSuccess && mig != 0) {
      add_mig_instances(device, index, cards);
      continue;
    }
    cards.push_back(describe_device(device, std::to_string(index)));
    NvmlPci pci{};
    if (nvml("DeviceGetPciInfo_v3", device, &pci) == kSuccess) {
      cards.back().set_pci(core::plain_pci(pci.id.data()));
    }
  }
  return cards;
}

core::CardReading read_nvidia_card(const pb::Card& card) {
  const auto known = handles().find(key_of(card));
  Device device = known != handles().end() ? known->second : nullptr;
  NvmlMemory memory{};
  const int code = device != nullptr ? read_memory(device, memory) : kNotFound;
  if (code == kLost || code == kNeedsReset || code == kNotFound) {
    return {pb::CardState::LOST,
            code == kNeedsReset ? "it needs a reset" : "the driver has lost it"};
  }
  if (code != kSuccess && code != kUnsupported) {
    return {pb::CardState::UNKNOWN, fmt::format("NVML fails with code {}", code)};
  }
  core::CardReading reading{.used = memory.used};
  for (const auto& [pid, bytes] : list_processes(device)) {
    reading.processes.push_back({.pid = pid, .bytes = bytes});
    if (code == kUnsupported) reading.used += bytes;
  }
  return reading;
}

}  // namespace towline::host
