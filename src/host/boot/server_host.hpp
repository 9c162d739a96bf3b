// Where instances dial the server.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "cloud.pb.h"
#include "host/store/access_file.hpp"

namespace towline::host {

struct ServerHosts {
  std::vector<std::string> hosts;  // As they stand in URLs, in the order to try them.
  std::uint16_t port = 0;

  [[nodiscard]] bool are_all_loopback() const;
};

// HOST or HOST:PORT, as a recipe has it. The port is 0 if none is given.
Result<ServerHosts> parse_server_host(std::string_view text);

// Of `server` it needs the worker's door.
ServerHosts server_hosts_for(const pb::Recipe& recipe, const Access& server);

}  // namespace towline::host
