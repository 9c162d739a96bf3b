// What the process can ask of the machine without blocking.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time.hpp"

namespace towline::io {

// It stands still while the machine is suspended, so a laptop wakes with its leases intact.
Instant instant();
Now now();

// For poll() and its kin: -1 for no deadline, and otherwise rounded up.
int milliseconds_until(Deadline deadline);

// Fit for keys.
std::string random_bytes(std::size_t count);
std::uint64_t random_number();

std::string hostname();
// Where this program was when it started. After an upgrade, the new one is there.
const std::string& program_path();
std::optional<std::string> environment_variable(const std::string& name);

// None if it is not a terminal.
std::optional<std::size_t> terminal_columns(int fd);

// Gives the limit that then holds.
std::uint64_t raise_open_file_limit();

}  // namespace towline::io
