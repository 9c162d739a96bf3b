// A join token is a claim and a key. The key follows from the claim and the worker's key, so the
// server stores neither, and a token outlives a restart.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "core/cloud/joining.hpp"

namespace towline::host {

struct JoinToken {
  static JoinToken make(const core::JoinClaim& claim, const std::string& worker_key);
  static Result<JoinToken> parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  core::JoinClaim claim;
  std::string key;
};

}  // namespace towline::host
