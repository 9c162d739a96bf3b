// What a keeper is to tell the server if its owner dies without having done so itself.
#pragma once

#include <string>
#include <string_view>

#include "base/ids.hpp"
#include "host/store/server_dir.hpp"
#include "link/net/settings.hpp"

namespace towline::app {

std::string will_of_worker(const host::ServerDir& dir, Token worker,
                           const link::InterfaceFilter& interfaces);
std::string will_of_run(const host::ServerDir& dir, Token job);

// An empty will asks for nothing.
void execute_will(std::string_view will);

}  // namespace towline::app
