#include "host/store/access_file.hpp"

#include <openssl/evp.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/json_text.hpp"
#include "io/address.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kKeyBytes = 32;

Result<std::optional<Door>> door_at(const Json& file, const char* role, const std::string& path) {
  if (!file.contains(role)) return std::nullopt;
  const Json& door = file[role];
  const bool has_port = door.contains("port") && door["port"].is_number_unsigned() &&
                        door["port"].get<std::uint64_t>() <= UINT16_MAX;
  const bool is_open = door.contains("secret_key") && door["secret_key"].is_null();
  const auto key = is_open ? public_key() : from_hex(string_at(door, "secret_key"));
  if (string_at(door, "host").empty() || !has_port || !key || key->size() != kKeyBytes) {
    return fail(R"(in {}, "{}" needs a host, a port and a secret_key of 64 hex digits; copy the )"
                "file from the server again",
                path, role);
  }
  return Door{string_at(door, "host"), door["port"].get<std::uint16_t>(), *key};
}

Result<std::vector<Nic>> nics_at(const Json& file, const std::string& path) {
  std::vector<Nic> nics;
  for (const Json& entry : file.value("addresses", Json::array())) {
    const auto address = io::parse_subnet(string_at(entry, "address"));
    if (!address) {
      return fail(
          R"(in {}, each of "addresses" needs an "address" such as "10.0.0.1/24"; copy the )"
          "file from the server again",
          path);
    }
    nics.push_back({string_at(entry, "interface"), *address});
  }
  return nics;
}

Json to_json(const Nic& nic) {
  return {{"interface", nic.name},
          {"address", fmt::format("{}/{}", nic.address.ip.text(), nic.address.prefix)}};
}

Json to_json(const Door& door) {
  return {{"host", door.host},
          {"port", door.port},
          {"secret_key", door.key == public_key() ? Json{} : Json(to_hex(door.key))}};
}

}  // namespace

std::string make_key() { return io::random_bytes(kKeyBytes); }

std::string public_key() { return "towline: this key is not secret."; }

std::string derive_key(const std::string& key, std::string_view purpose) {
  std::string derived(kKeyBytes, '\0');
  TOWLINE_CHECK(EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(),
                          reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
                          reinterpret_cast<unsigned char*>(derived.data()), derived.size(),
                          nullptr) != nullptr);
  return derived;
}

Door lease_door_of(const Door& client) {
  return {client.host, client.port, derive_key(client.key, "towline-lease")};
}

std::string make_server_uid() {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::string uid;
  while (uid.size() < 6) uid += kAlphabet[io::random_number() % kAlphabet.size()];
  return uid;
}

Result<Access> read_access_file(const std::string& path) {
  const Json file = Json::parse(TRY(io::read_file(path, limits::kMiB)), nullptr, false);
  if (!file.is_object()) {
    return fail("{} is not an access file; copy it from the server again", path);
  }
  auto client = TRY(door_at(file, "client", path));
  auto worker = TRY(door_at(file, "worker", path));
  return Access{string_at(file, "version"), string_at(file, "server_uid"),
                std::move(client),          std::move(worker),
                TRY(nics_at(file, path)),   TRY(door_at(file, "lease", path))};
}

std::string format_access_file(const Access& access) {
  Json file{{"version", access.version}};
  if (!access.server_uid.empty()) file["server_uid"] = access.server_uid;
  if (access.client) file["client"] = to_json(*access.client);
  if (access.worker) file["worker"] = to_json(*access.worker);
  if (access.lease) file["lease"] = to_json(*access.lease);
  for (const Nic& nic : access.nics) file["addresses"].push_back(to_json(nic));
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Result<> write_access_file(const std::string& path, const Access& access) {
  // Or else the error would name the draft that comes first.
  const std::string directory = path.substr(0, path.rfind('/') + 1) + ".";
  if (::access(directory.c_str(), W_OK) != 0) return io::fail_with_errno("cannot write {}", path);
  return io::replace_file(path, format_access_file(access), 0400);
}

}  // namespace towline::host
