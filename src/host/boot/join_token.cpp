#include "host/boot/join_token.hpp"

#include "base/text.hpp"
#include "host/store/access_file.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kJoinKeyBytes = 32;

}  // namespace

JoinToken JoinToken::make(const core::JoinClaim& claim, const std::string& worker_key) {
  return {claim, derive_key(worker_key, "towline-join " + claim.text())};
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
