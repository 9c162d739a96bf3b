// The keys that a job file's [[task]] and [array] share.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "app/cli/input/toml_field.hpp"
#include "model.pb.h"

namespace towline::app {

constexpr std::string_view kTaskKeys =
    "command, env, cwd, stdin, stdout, stderr, inputs, outputs, pin, task_dir, time_limit, "
    "priority, crash_limit, request, gpu, gpus, gpu_mem, class, pinned, grace, window, "
    "retries, retry_delay, retry_on, requeue_on, stop_signal, warn_signal, mem, retry_mem_factor "
    "and expand_args";

// A number, a list of whole ones or a string, as it would follow a flag.
Read<std::string> as_flag_value(const Field& field);

// Hands the table's other keys to `read_other`.
using ReadOther = std::function<Read<>(const Field&)>;
Read<pb::TaskSpec> read_task(const Field& table, const ReadOther& read_other);

}  // namespace towline::app
