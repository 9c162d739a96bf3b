// Keys, and the line of text that tells others how to reach a hub.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "link/protocol/types.hpp"

namespace towline::link {

// From 64 hexadecimal digits, or else at random if there are none.
Result<Credential> make_credential(std::string_view hex);

// "KEY@ADDRESS,ADDRESS:PORT/HOST", with IPv6 addresses in brackets. The last part marks the host,
// and may be left out.
std::string write_contact(const Credential& credential, const std::vector<Nic>& nics,
                          std::uint16_t port);

// Blocks if it has a host name to look up.
Result<Whereabouts> read_contact(std::string_view contact);

}  // namespace towline::link
