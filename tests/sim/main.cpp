// simulate SEED          replays one seed, with a trace
// simulate FIRST COUNT   runs a campaign
#include <fmt/format.h>

#include <array>
#include <map>
#include <span>

#include "base/text.hpp"
#include "sim/ordeal.hpp"

namespace towline::sim {
namespace {

// A campaign of this size that never reaches one of these has stopped testing it.
constexpr std::uint32_t kSeedsForAllProbes = 1000;
constexpr std::array kProbes{"crash during a write",
                             "journal compacted",
                             "lease ran out",
                             "output sent again",
                             "submit refused",
                             "full disk sat out",
                             "task ran again",
                             "tasks adopted",
                             "tasks given back",
                             "watchdog fired",
                             "write refused",
                             "output paused",
                             "results parked",
                             "no room for a task",
                             "multi-node task",
                             "tasks aborted",
                             "tasks added to an open job",
                             "idle timeout",
                             "output streamed",
                             "lane stalled",
                             "lane rebuilt",
                             "bulk striped",
                             "knock",
                             "handshake broken",
                             "recovery broken",
                             "close broken",
                             "death noticed",
                             "agent stopped",
                             "muster called off",
                             "launch reply lost",
                             "job found by its token",
                             "job forgotten",
                             "job's id given to a stranger",
                             "jobs omitted from a list",
                             "job requeued",
                             "job without a worker",
                             "surplus canceled",
                             "output resumed",
                             "no room for a file",
                             "checksum differs",
                             "later page failed",
                             "no capacity",
                             "order repeated",
                             "instance listed late",
                             "lap run",
                             "sprint cut",
                             "sprint fed",
                             "laps seen in a sprint",
                             "id denied",
                             "orphan terminated",
                             "instance never came up",
                             "spot notice heeded",
                             "update botched",
                             "several cards granted",
                             "card shared",
                             "holder drained",
                             "window closed",
                             "grace ran out",
                             "lease not granted",
                             "worker benched",
                             "worker drained",
                             "checkpoint saved",
                             "out of memory",
                             "job retried",
                             "job aborted by another",
                             "why: after",
                             "why: busy",
                             "why: cards",
                             "why: contact",
                             "why: dependency",
                             "why: disk",
                             "why: files",
                             "why: held",
                             "why: max_running",
                             "why: min_utilization",
                             "why: no_room",
                             "why: no_worker",
                             "why: other_worker",
                             "why: output",
                             "why: priority",
                             "why: queue",
                             "why: retry_delay",
                             "why: starting",
                             "why: too_large",
                             "why: window"};
constexpr std::uint32_t kReplayEvery = 20;

int run_campaign(std::uint64_t first, std::uint32_t count) {
  std::map<std::string, std::uint32_t> reached;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Verdict verdict = run_ordeal(seed, false);
    if (seed % kReplayEvery == 0 && run_ordeal(seed, false).digest != verdict.digest) {
      verdict.violation = "it does not replay exactly";
    }
    if (!verdict.violation.empty()) {
      fmt::print("seed {} fails: {}\nFor a trace: simulate {}\n", seed, verdict.violation, seed);
      return 1;
    }
    for (const std::string& probe : verdict.probes) ++reached[probe];
  }
  bool is_thorough = true;
  for (const char* probe : kProbes) {
    fmt::print("{:>8} seeds: {}\n", reached[probe], probe);
    is_thorough = is_thorough && (reached[probe] > 0 || count < kSeedsForAllProbes);
  }
  fmt::print("{} seeds passed{}\n", count, is_thorough ? "" : ", but some probe was never reached");
  return is_thorough ? 0 : 1;
}

int run(std::span<char*> args) {
  const auto first = args.size() >= 2 ? parse_uint(args[1]) : std::nullopt;
  const auto count = args.size() == 3 ? parse_uint(args[2]) : std::nullopt;
  if (first && count) return run_campaign(*first, *count);
  if (!first || args.size() != 2) {
    fmt::print(stderr, "Usage: simulate SEED, or simulate FIRST COUNT\n");
    return 2;
  }
  const Verdict verdict = run_ordeal(*first, true);
  fmt::print("{} (digest {:016x})\n", verdict.violation.empty() ? "passed" : verdict.violation,
             verdict.digest);
  return verdict.violation.empty() ? 0 : 1;
}

}  // namespace
}  // namespace towline::sim

int main(int argc, char** argv) { return towline::sim::run({argv, argv + argc}); }
