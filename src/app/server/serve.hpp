// The server process.
#pragma once

#include <functional>

#include "app/server/startup.hpp"
#include "core/server/server.hpp"

namespace towline::app {

// Returns when the server has ended. The process must then exit or exec without delay, because the
// locks are held until it does: a write to a hung disk may still be under way.
Result<core::Shutdown> serve(const host::ServerDir& dir, const ServerSettings& settings,
                             const std::function<void(const pb::ServerInfo&)>& on_ready);

}  // namespace towline::app
