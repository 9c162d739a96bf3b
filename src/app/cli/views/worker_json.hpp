// Workers, their hardware and their stream files, as JSON.
#pragma once

#include "app/cli/views/json.hpp"
#include "core/stream/summary.hpp"

namespace towline::app::json {

Json worker(const pb::WorkerInfo& worker, bool with_load);
Json hardware(const pb::Hardware& hardware);
Json stream_summary(const std::string& path, const core::StreamSummary& summary);

}  // namespace towline::app::json
