// A libnvidia-ml.so.1 whose cards are the directories 0, 1 and so on under $FAKE_GPUS.
//
// Each has the files `uuid` and `total`. A file that is named by a pid holds the bytes that this
// process uses, for as long as it lives. `error` holds a code for memory queries to fail with.
// Subdirectories 0, 1 and so on are MIG instances.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;

constexpr int kNotFound = 6;
constexpr int kTooSmall = 7;
constexpr std::uint64_t kReserved = std::uint64_t{600} << 20U;

struct Process {
  std::uint32_t pid;
  std::uint64_t bytes;
  std::uint32_t gpu_instance, compute_instance;
};

struct Memory {
  std::uint32_t version;
  std::uint64_t total, reserved, free, used;
};

struct Pci {
  std::array<char, 16> legacy_id;
  std::array<std::uint32_t, 5> numbers;
  std::array<char, 32> id;
};

std::deque<fs::path>& handles() {
  static std::deque<fs::path> paths;
  return paths;
}

fs::path root() { return std::getenv("FAKE_GPUS"); }  // NOLINT(concurrency-mt-unsafe)

template <class T>
T read(const fs::path& file) {
  T value{};
  std::ifstream{file} >> value;
  return value;
}

int open(const fs::path& path, const fs::path** device) {
  if (!fs::is_directory(path)) return kNotFound;
  *device = &handles().emplace_back(path);
  return 0;
}

unsigned count_in(const fs::path& directory) {
  unsigned count = 0;
  while (fs::is_directory(directory / std::to_string(count))) ++count;
  return count;
}

// A zombie has no pages. Its empty command line would not do, since an exec shows one too.
bool is_alive(const std::string& pid) { return read<std::uint64_t>("/proc/" + pid + "/statm") > 0; }

std::vector<Process> processes_on(const fs::path& device) {
  std::vector<Process> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator{device, ignored}) {
    const std::string pid = entry.path().filename();
    if (!entry.is_regular_file(ignored) || !is_alive(pid)) continue;
    found.push_back(
        {static_cast<std::uint32_t>(std::stoul(pid)), read<std::uint64_t>(entry), 0, 0});
  }
  return found;
}

int copy(const std::string& text, char* into, unsigned size) {
  std::snprintf(into, size, "%s", text.c_str());
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = count_in(root());
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const fs::path** device) {
  return open(root() / std::to_string(index), device);
}

int nvmlDeviceGetUUID(const fs::path* device, char* uuid, unsigned size) {
  return copy(read<std::string>(*device / "uuid"), uuid, size);
}

int nvmlDeviceGetName(const fs::path* /*device*/, char* name, unsigned size) {
  return copy("Fake GPU", name, size);
}

int nvmlDeviceGetPciInfo_v3(const fs::path* device, Pci* pci) {
  return copy("00000000:A" + device->filename().string() + ":00.0", pci->id.data(), 32);
}

int nvmlDeviceGetMemoryInfo_v2(const fs::path* device, Memory* memory) {
  memory->reserved = kReserved;
  memory->total = read<std::uint64_t>(*device / "total") + kReserved;
  memory->used = 0;
  for (const Process& process : processes_on(*device)) memory->used += process.bytes;
  return read<int>(*device / "error");
}

int nvmlDeviceGetMemoryInfo(const fs::path* device, void* /*memory*/) {
  return std::max(read<int>(*device / "error"), 1);
}

int nvmlDeviceGetComputeRunningProcesses_v3(const fs::path* device, unsigned* count,
                                            Process* list) {
  const std::vector<Process> found = processes_on(*device);
  const bool fits = found.size() <= *count;
  *count = static_cast<unsigned>(found.size());
  if (fits) std::ranges::copy(found, list);
  return fits ? 0 : kTooSmall;
}

int nvmlDeviceGetMigMode(const fs::path* device, unsigned* current, unsigned* pending) {
  *current = *pending = count_in(*device) > 0 ? 1 : 0;
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(const fs::path* /*device*/, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const fs::path* device, unsigned index,
                                        const fs::path** instance) {
  return open(*device / std::to_string(index), instance);
}
}
// NOLINTEND(readability-identifier-naming)
