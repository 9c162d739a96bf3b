#include "host/boot/join_token.hpp"

#include <openssl/evp.h>

#include "base/check.hpp"
#include "base/text.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kJoinKeyBytes = 32;

}  // namespace

JoinToken JoinToken::make(const core::JoinClaim& claim, const std::string& worker_key) {
  const std::string text = "towline-join " + claim.text();
  std::string key(kJoinKeyBytes, '\0');
  TOWLINE_CHECK(EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, worker_key.data(),
                          worker_key.size(), reinterpret_cast<const unsigned char*>(text.data()),
                          text.size(), reinterpret_cast<unsigned char*>(key.data()), key.size(),
                          nullptr) != nullptr);
  return {claim, std::move(key)};
}

Result<JoinToken> JoinToken::parse(std::string_view text) {
  const std::size_t dot = text.rfind('.');
  const auto claim = core::JoinClaim::parse(text.substr(0, dot));
  const auto key = from_hex(text.substr(dot + 1));
  if (claim && key && key->size() == kJoinKeyBytes) return JoinToken{*claim, *key};
  return fail("it is not a join token; the server puts one into an instance's user data");
}

std::string JoinToken::text() const { return fmt::format("{}.{}", claim.text(), to_hex(key)); }

}  // namespace towline::host
