// The script that makes a worker of an instance, and that shuts the instance down whatever happens.
#pragma once

#include <optional>
#include <string>

#include "fleet.pb.h"
#include "host/boot/bundle.hpp"
#include "host/store/access_file.hpp"

namespace towline::host {

// For the queue's order. Of `server` it needs the worker's door, whose key it does not give away.
// `bundle` is empty if the image has the program. The same arguments give the same bytes.
std::string make_user_data(const pb::Queue& queue, const Access& server, const Bundle& bundle,
                           const std::optional<std::string>& log_filter);

// The part of it that bash runs, with the user's own commands.
std::string make_worker_command(const pb::Queue& queue,
                                const std::optional<std::string>& log_filter);

}  // namespace towline::host
