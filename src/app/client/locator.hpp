// Finds the server of a directory, anew for every connection attempt.
#pragma once

#include <cstdint>

#include "host/store/access_file.hpp"
#include "host/store/server_dir.hpp"
#include "link/net/lookup.hpp"

namespace towline::app {

enum class Wake : std::uint8_t { never, if_asleep };

// For one who has named none.
std::string default_server_dir();

link::Credential credential_for(link::Role role, const host::Door& door);

// It stays with the run that it first found: job and worker ids mean nothing in another.
link::Locator make_locator(host::ServerDir dir, link::Role role, Wake wake);

}  // namespace towline::app
