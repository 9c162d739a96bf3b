#include "host/process/memory_watch.hpp"

#include <algorithm>
#include <csignal>

#include "base/limits.hpp"
#include "core/cards/terms.hpp"
#include "host/process/tree.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr Duration kShortestLook = 10ms;
constexpr Duration kLongestLook = 250ms;
constexpr std::uint64_t kBytesPerMillisecond = 4 * limits::kMiB;  // As fast as a task can grow.
constexpr int kRestPerEffort = 20;

std::string read_of(pid_t pid, std::string_view file) {
  return io::read_file(fmt::format("/proc/{}/{}", pid, file), limits::kMiB).value_or("");
}

// It is quick, but counts a page that processes share once for each.
std::uint64_t resident_in(pid_t pid) {
  const std::string status = read_of(pid, "status");
  return (number_after("\nRssAnon:", status) + number_after("\nRssShmem:", status)) * limits::kKiB;
}

std::uint64_t fair_share_of(pid_t pid) {
  const std::string sums = read_of(pid, "smaps_rollup");
  if (sums.contains("\nPss_Anon:")) {
    return (number_after("\nPss_Anon:", sums) + number_after("\nPss_Shmem:", sums)) * limits::kKiB;
  }
  const std::uint64_t resident = resident_in(pid);
  return sums.empty() ? resident : std::min(resident, number_after("\nPss:", sums) * limits::kKiB);
}

std::uint64_t total_of(const std::vector<pid_t>& pids, std::uint64_t (*measure)(pid_t)) {
  std::uint64_t total = 0;
  for (const pid_t pid : pids) total += measure(pid);
  return total;
}

}  // namespace

MemoryWatch::MemoryWatch(std::uint64_t limit, const std::string& cgroup_prefix)
    : limit_(limit),
      cgroup_(cgroup_prefix, limit),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void MemoryWatch::watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any never;
  bool was_over = false;
  for (Duration rest = kShortestLook;
       !never.wait_for(lock, stop, rest, [&] { return stop.stop_requested(); });) {
    const Instant began_at = io::instant();
    const std::vector<pid_t> pids = descendants();
    std::uint64_t used = total_of(pids, resident_in);
    if (pids.size() > 1 && used > std::min(limit_, peak_ + (peak_ / 8))) {
      used = total_of(pids, fair_share_of);
    }
    // Twice in a row: between vfork and exec, a child seems to have all that its parent has.
    const bool is_certain = std::exchange(was_over, used > limit_) || pids.size() == 1;
    if (used <= limit_ || is_certain) peak_ = std::max(peak_, used);
    is_over_ = is_over_ || (used > limit_ && is_certain) || cgroup_.has_overflowed();
    if (is_over_) signal_descendants(SIGKILL);

    const auto headroom =
        static_cast<std::int64_t>((limit_ - std::min(limit_, used)) / kBytesPerMillisecond);
    rest = std::clamp<Duration>(headroom * 1ms, kShortestLook, kLongestLook);
    if (!was_over && !is_over_) rest = std::max(rest, kRestPerEffort * (io::instant() - began_at));
  }
}

void MemoryWatch::finish(pb::Outcome& outcome) {
  thread_.request_stop();
  thread_.join();
  if (cgroup_.has_overflowed()) {
    is_over_ = true;
    peak_ = std::max(peak_, limit_);
  }
  peak_ = std::max(peak_, outcome.usage().peak_kib() * std::uint64_t{limits::kKiB});
  if (outcome.kind() == pb::Outcome::NOT_STARTED || outcome.kind() == pb::Outcome::NO_ROOM) return;
  outcome.mutable_usage()->set_peak_kib(
      static_cast<std::uint32_t>(std::min<std::uint64_t>(peak_ / limits::kKiB, UINT32_MAX)));
  if (!is_over_) return;
  outcome.set_kind(pb::Outcome::OUT_OF_MEMORY);
  outcome.clear_code();
  outcome.set_message(fmt::format("out of memory: it reached {}, and its --mem is {}",
                                  core::format_memory(peak_), core::format_memory(limit_)));
}

}  // namespace towline::host
