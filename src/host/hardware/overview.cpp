#include "host/hardware/overview.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "core/worker/vendors.hpp"
#include "host/hardware/kernel_files.hpp"
#include "host/json_text.hpp"
#include "host/process/tool.hpp"
#include "io/background.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr Duration kToolTimeout = 10s;
constexpr Duration kShortestInterval = 10ms;

// "35 %" and "512 MiB". What a card cannot tell, such as "[N/A]", is 0.
float leading_number(std::string_view text) {
  text = trim(text);
  float number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return std::isfinite(number) ? number : 0;
}

float percent(double part, double whole) {
  return whole > 0 ? static_cast<float>(std::clamp(100 * part / whole, 0.0, 100.0)) : 0;
}

struct Ticks {
  double busy = 0;
  double all = 0;
};

std::vector<Ticks> read_ticks() {
  std::vector<Ticks> cores;
  const std::string text = read_kernel_file("/proc/stat");
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("cpu") || line.starts_with("cpu ")) continue;
    std::vector<std::uint64_t> ticks = numbers_in(line);
    ticks.resize(8);  // The times of guests, which follow, are counted in the first two.
    const auto all = static_cast<double>(std::reduce(ticks.begin(), ticks.end()));
    cores.push_back({all - static_cast<double>(ticks[3] + ticks[4]), all});
  }
  return cores;
}

void read_memory(pb::Overview& overview) {
  const std::string text = read_kernel_file("/proc/meminfo");
  for (const std::string_view line : split(text, '\n')) {
    for (const std::uint64_t kib : numbers_in(line)) {
      if (line.starts_with("MemTotal:")) overview.set_memory_bytes(kib * 1024);
      if (line.starts_with("MemAvailable:")) overview.set_free_memory_bytes(kib * 1024);
    }
  }
}

void read_network(pb::Overview& overview) {
  std::array<std::uint64_t, 16> sums{};
  const std::string text = read_kernel_file("/proc/net/dev");
  for (const std::string_view line : split(text, '\n')) {
    const auto counters = numbers_in(line.substr(line.rfind(':') + 1));
    if (counters.size() == sums.size()) {
      std::ranges::transform(sums, counters, sums.begin(), std::plus{});
    }
  }
  overview.set_rx_bytes(sums[0]);
  overview.set_rx_packets(sums[1]);
  overview.set_rx_errors(sums[2]);
  overview.set_tx_bytes(sums[8]);
  overview.set_tx_packets(sums[9]);
  overview.set_tx_errors(sums[10]);
}

struct GpuTool {
  std::vector<std::string> command;
  Result<pb::Overview::Gpus> (*parse)(std::string_view);
  pb::Overview::Gpus* (pb::Overview::*field)();
  bool has_failed = false;
};

class Sampler {
 public:
  Sampler(std::shared_ptr<io::Mailbox> mailbox, const pb::Hardware& hardware)
      : mailbox_(std::move(mailbox)) {
    if (core::total_of(hardware, core::kNvidia.resource) > 0) {
      tools_.push_back({{"nvidia-smi", "--format=csv,noheader",
                         "--query-gpu=pci.bus_id,utilization.gpu,memory.used,memory.total"},
                        parse_nvidia_smi,
                        &pb::Overview::mutable_nvidia});
    }
    if (core::total_of(hardware, core::kAmd.resource) > 0) {
      tools_.push_back({{"rocm-smi", "--json", "--showuse", "--showbus", "--showmemuse"},
                        parse_rocm_smi,
                        &pb::Overview::mutable_amd});
    }
  }

  pb::Overview sample() {
    pb::Overview overview;
    overview.set_taken_at(to_unix_ns(io::now().wall));
    std::vector<Ticks> before = std::exchange(ticks_, read_ticks());
    before.resize(ticks_.size());
    for (std::size_t core = 0; core < ticks_.size(); ++core) {
      overview.add_cpu_percent(
          percent(ticks_[core].busy - before[core].busy, ticks_[core].all - before[core].all));
    }
    read_memory(overview);
    read_network(overview);
    for (GpuTool& tool : tools_) ask(tool, overview);
    return overview;
  }

 private:
  void ask(GpuTool& tool, pb::Overview& overview) const {
    const Result<std::string> output = output_of({tool.command, kToolTimeout});
    const auto gpus = output ? tool.parse(*output) : std::unexpected{output.error()};
    if (gpus) *(overview.*tool.field)() = *gpus;
    if (!std::exchange(tool.has_failed, !gpus) && !gpus) {
      mailbox_->post([error = gpus.error()] {
        io::log(Level::warn, "Overviews go without GPUs: {}", error.message);
      });
    }
  }

  std::shared_ptr<io::Mailbox> mailbox_;
  std::vector<GpuTool> tools_;
  std::vector<Ticks> ticks_ = read_ticks();
};

}  // namespace

void start_sampling(const io::EventLoop& loop, const pb::WorkerConfig& config,
                    std::function<void(pb::Overview)> deliver) {
  if (config.overview_interval() == 0) return;
  const bool has_started =
      io::start_thread([mailbox = loop.mailbox(), config, deliver = std::move(deliver)] {
        const Duration interval = std::max(Duration{config.overview_interval()}, kShortestInterval);
        Sampler sampler{mailbox, core::hardware_of(config)};
        for (Instant next = io::instant() + interval;;
             next = std::max(next + interval, io::instant())) {
          std::this_thread::sleep_for(next - io::instant());
          mailbox->post(std::bind_front(deliver, sampler.sample()));
        }
      });
  if (!has_started) io::log(Level::warn, "There will be no overviews: cannot start a thread");
}

Result<pb::Overview::Gpus> parse_nvidia_smi(std::string_view output) {
  pb::Overview::Gpus gpus;
  for (const std::string_view line : split(output, '\n')) {
    if (trim(line).empty()) continue;
    const auto fields = split(line, ',');
    if (fields.size() != 4) return fail("nvidia-smi said '{}'", head(line, 200));
    pb::Overview::Gpu& gpu = *gpus.add_gpus();
    gpu.set_id(std::string{trim(fields[0])});
    gpu.set_processor_percent(leading_number(fields[1]));
    gpu.set_memory_percent(percent(leading_number(fields[2]), leading_number(fields[3])));
  }
  return gpus;
}

Result<pb::Overview::Gpus> parse_rocm_smi(std::string_view output) {
  const auto cards = nlohmann::json::parse(output, nullptr, false);
  if (!cards.is_object()) return fail("rocm-smi said '{}'", head(trim(output), 200));
  pb::Overview::Gpus gpus;
  for (const nlohmann::json& card : cards) {
    const auto field = [&](const char* name) { return string_at(card, name); };
    if (field("PCI Bus").empty()) continue;
    pb::Overview::Gpu& gpu = *gpus.add_gpus();
    gpu.set_id(field("PCI Bus"));
    gpu.set_processor_percent(leading_number(field("GPU use (%)")));
    gpu.set_memory_percent(leading_number(field("GPU memory use (%)")));
  }
  return gpus;
}

}  // namespace towline::host
