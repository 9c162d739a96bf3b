// The access file: where a server listens, and the keys that open it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ip.hpp"
#include "base/result.hpp"

namespace towline::host {

struct Door {
  std::string host;
  std::uint16_t port = 0;
  std::string key;

  bool operator==(const Door&) const = default;
};

// A copy of the file may keep only the door that its reader needs.
struct Access {
  std::string version;
  std::string server_uid;
  std::optional<Door> client;
  std::optional<Door> worker;
  std::vector<Nic> nics;      // All the addresses of a server that has started.
  std::optional<Door> lease;  // Only in a file for those who may do nothing but lease.

  bool operator==(const Access&) const = default;
};

std::string make_key();
// For a door without authentication. It is no secret, and the file has null in its place.
std::string public_key();
// One that only a holder of `key` can make, and that tells nothing about it.
std::string derive_key(const std::string& key, std::string_view purpose);
Door lease_door_of(const Door& client);
std::string make_server_uid();

Result<Access> read_access_file(const std::string& path);
std::string format_access_file(const Access& access);
Result<> write_access_file(const std::string& path, const Access& access);

}  // namespace towline::host
