// The file that tells `worker deploy-ssh` where to go.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

struct SshHost {
  std::string name;  // It never begins with '-', which ssh would take for an option.
  std::optional<std::uint16_t> port;

  bool operator==(const SshHost&) const = default;
};

// A line has `host`, `user@host` or an address, and perhaps `:port`. Blank lines and what follows
// a '#' do not count. `name` is the file's, for errors.
Result<std::vector<SshHost>> parse_host_file(std::string bytes, std::string_view name);

}  // namespace towline::app
