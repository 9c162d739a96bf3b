#include "link/net/contact.hpp"

#include <openssl/sha.h>
#include <sys/stat.h>

#include <array>
#include <fstream>

#include "base/text.hpp"
#include "io/address.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"
#include "link/protocol/frame.hpp"

namespace towline::link {
namespace {

constexpr std::size_t kKeyBytes = 32;

// It names the key without giving it away.
std::string fingerprint(const std::string& key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return to_hex({reinterpret_cast<const char*>(digest.data()), 8});
}

// The same for all who share a loopback interface.
std::string host_mark() {
  struct stat space{};
  std::string boot;
  std::getline(std::ifstream{"/proc/sys/kernel/random/boot_id"}, boot);
  ::stat("/proc/self/ns/net", &space);
  return fingerprint(fmt::format("{} {}", boot.empty() ? io::hostname() : boot, space.st_ino));
}

Result<> add_host(std::string_view host, Whereabouts& peer) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) return fail("the contact has an empty address");
  const auto ip = io::parse_ip(host);
  if (ip && !ip->is_loopback()) {
    peer.nics.push_back({"", {*ip, static_cast<std::uint8_t>(ip->bits())}});
    return {};
  }
  peer.host = host;
  const auto named = io::resolve(peer.host);
  if (!named) return std::unexpected(named.error());
  peer.host_addresses.insert(peer.host_addresses.end(), named->begin(), named->end());
  return {};
}

}  // namespace

Result<Credential> make_credential(std::string_view hex) {
  const auto key = hex.empty() ? io::random_bytes(kKeyBytes) : from_hex(hex);
  if (!key || key->size() != kKeyBytes) {
    return fail("a key is 64 hexadecimal digits; `openssl rand -hex 32` makes one");
  }
  return Credential{fingerprint(*key), *key};
}

std::string write_contact(const Credential& credential, const std::vector<Nic>& nics,
                          std::uint16_t port) {
  std::string hosts;
  for (const Nic& nic : nics) {
    const Ip& ip = nic.address.ip;
    hosts += hosts.empty() ? "" : ",";
    hosts += ip.is_v6 ? "[" + ip.text() + "]" : ip.text();
  }
  return fmt::format("{}@{}:{}/{}", to_hex(credential.key),
                     hosts.empty() ? kLoopback.text() : hosts, port, host_mark());
}

// No error quotes the contact, which holds a key.
Result<Whereabouts> read_contact(std::string_view contact) {
  static const std::string own_mark = host_mark();
  const std::vector<std::string_view> parts = split(trim(contact), '/');
  const std::string_view mark = parts.size() == 2 ? parts[1] : "";
  contact = parts.size() == 2 ? parts[0] : trim(contact);
  const std::size_t at = contact.find('@');
  const std::size_t colon = contact.rfind(':');
  if (at == 0 || at == std::string_view::npos || colon == std::string_view::npos || colon < at) {
    return fail("a contact looks like KEY@ADDRESS,ADDRESS:PORT; copy it whole from Hub::contact()");
  }
  const auto port = parse_uint(contact.substr(colon + 1));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    return fail("the contact must end in a port from 1 to 65535");
  }
  Whereabouts peer{static_cast<std::uint16_t>(*port), TRY(make_credential(contact.substr(0, at)))};
  for (const std::string_view host : split(contact.substr(at + 1, colon - at - 1), ',')) {
    if (peer.nics.size() < kMostAddresses) TRY(add_host(host, peer));
  }
  peer.claims_our_host = mark == own_mark;
  if (!mark.empty() && mark != own_mark && peer.nics.empty() && peer.host == kLoopback.text()) {
    peer.host_addresses.clear();
    peer.host_trouble = "it is on another host, where it may use no network; check its interfaces";
  }
  return peer;
}

}  // namespace towline::link
