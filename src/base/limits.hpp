// The limits on input. docs/limits.md states each of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.hpp"

namespace towline::limits {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

inline constexpr std::uint64_t kTasksPerArray = 100'000'000;
inline constexpr std::uint64_t kTasksPerGraph = 10'000'000;
inline constexpr std::uint64_t kDepsPerGraph = 100'000'000;
inline constexpr std::uint64_t kInterleavedIds = 10'000'000;
inline constexpr std::size_t kEntryFileBytes = 512 * kMiB;
// Linux refuses an environment variable over 128 KiB, name included.
inline constexpr std::size_t kEntryBytes = 127 * kKiB;
inline constexpr std::size_t kJsonDepth = 100;
inline constexpr std::size_t kCommandBytes = 8 * kMiB;
inline constexpr std::size_t kNameBytes = 1024;
inline constexpr std::size_t kCancelReasonBytes = 200;
inline constexpr std::uint32_t kCpus = 65'536;
inline constexpr std::size_t kStdinBytes = 128 * kMiB;
inline constexpr std::size_t kNoticeBytes = 1024;
inline constexpr std::size_t kVariants = 32;
inline constexpr std::size_t kResources = 256;      // Of one worker or one variant.
inline constexpr std::uint32_t kUnits = 1'048'576;  // Of one indexed resource.
inline constexpr std::size_t kSshHosts = 10'000;
inline constexpr std::size_t kQueues = 1000;
inline constexpr std::size_t kQueueNameBytes = 100;
inline constexpr std::uint32_t kBacklog = 1000;
inline constexpr std::uint32_t kNodes = 100'000;       // Of one allocation.
inline constexpr std::size_t kPastAllocations = 1000;  // That a queue remembers.
inline constexpr std::size_t kCloudReplyBytes = 64 * kMiB;
inline constexpr std::size_t kMarkets = 300;
inline constexpr std::size_t kInstanceTags = 40;
inline constexpr std::size_t kUserDataBytes = 16 * kKiB;
inline constexpr std::uint32_t kInstancesPerLaunch = 500;
inline constexpr std::size_t kInstancesPerTerminate = 1000;
inline constexpr std::size_t kInstancesPerHealthCheck = 100;
inline constexpr Duration kJoinTokenLife = 15min;
inline constexpr std::size_t kBootLogBytes = 32 * kKiB;
inline constexpr std::size_t kVisitors = 256;  // That speak HTTP on one port at once.
inline constexpr std::size_t kDownloads = 32;  // Of those.
inline constexpr Duration kVisitTime = 10s;
inline constexpr Duration kDownloadTime = 5min;
inline constexpr std::size_t kPartBytes = kMiB;
inline constexpr std::size_t kPartTasks = 2048;
inline constexpr std::size_t kDeclaredPaths = 1000;    // Inputs of a task, and again outputs.
inline constexpr std::size_t kFilesPerTask = 100'000;  // In those, each way.
inline constexpr std::uint64_t kFileBytes = std::uint64_t{64} << 40U;
inline constexpr std::uint64_t kChunkBytes = 256 * kKiB;
inline constexpr std::uint64_t kChunksPerWorker = 16;  // Under way, each way.
inline constexpr std::uint64_t kChunksInAll = 1024;
inline constexpr std::uint32_t kCards = 1024;   // Of one worker.
inline constexpr std::size_t kLeases = 10'000;  // That wait or hold.
inline constexpr std::size_t kLeaseBytes = 64 * kKiB;
inline constexpr std::size_t kZoneShifts = 100;
inline constexpr std::uint32_t kRetries = 1000;
inline constexpr int kPastAttempts = 100;  // That a task remembers.
inline constexpr int kAwaitedJobs = 10'000;
// With --max-running, so that a step costs no more in a graph whose every task has its own
// priority.
inline constexpr std::size_t kRationedLots = 64;
inline constexpr std::size_t kEdits = 1000;  // Of one job.
inline constexpr std::uint64_t kCanceledInRetry =
    1'000'000;  // That stay so, in a job that is retried.
// What a run remembers for its charts.
inline constexpr std::uint32_t kBinsPerRun = 4096;
inline constexpr std::uint32_t kBinsPerWorker = 128;
inline constexpr std::size_t kRecentFailures = 100;  // Of the run, and again of each job.
inline constexpr std::size_t kChronicledCards = 1024;
inline constexpr std::size_t kTenuresPerCard = 200;
// What a dashboard lists.
inline constexpr int kListedRows = 200;  // Of jobs, of workers, and of a job's tasks.
inline constexpr int kListedCards = 128;
inline constexpr int kListedWaiters = 20;
inline constexpr int kListedLanes = 100;   // Of the timeline.
inline constexpr int kReportedRows = 500;  // Of the timeline, and of allocations.
inline constexpr Duration kDuration = kLongestSpan;

}  // namespace towline::limits
