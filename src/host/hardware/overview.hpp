// How busy this machine is.
#pragma once

#include <functional>
#include <string_view>

#include "base/result.hpp"
#include "io/event_loop.hpp"
#include "model.pb.h"

namespace towline::host {

// Samples at the worker's interval for as long as the process lives, on a thread of its own, since
// the vendors' tools can take seconds. `deliver` is called on the loop.
void start_sampling(const io::EventLoop& loop, const pb::WorkerConfig& config,
                    std::function<void(pb::Overview)> deliver);

Result<pb::Overview::Gpus> parse_nvidia_smi(std::string_view output);
Result<pb::Overview::Gpus> parse_rocm_smi(std::string_view output);

}  // namespace towline::host
