// What follows from a queue's settings.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "core/model/queues.hpp"
#include "core/schedule/demand.hpp"

namespace towline::core {

Result<> validate(const pb::QueueSpec& spec);

// "Slurm", "PBS", "EC2".
std::string_view name_of(pb::WorkerConfig::Manager manager);

Duration worker_life(const pb::QueueLimits& limits);
std::uint32_t worker_cap(const pb::QueueLimits& limits);
Prospect prospect_of(const QueueRecord& record, const Shapes& shapes);

// What -M or --clusters says among the manager's arguments.
std::string slurm_clusters(const pb::QueueSpec& spec);

// Under the directory for all queues.
std::string directory_of(const pb::Queue& queue, const pb::Allocation& allocation);

// PBS writes one id as 12.head here and 12.head.example.org there.
inline std::string_view bare_id(std::string_view id) { return id.substr(0, id.find('.')); }

}  // namespace towline::core
