// Sends forms to one service in one region.
#pragma once

#include <optional>
#include <string>

#include "host/ec2/form.hpp"
#include "host/ec2/replies.hpp"

namespace towline::host {

struct AwsCredentials {
  std::string key_id;
  std::string secret;
  std::string token;
  std::optional<WallTime> expires_at;
};

struct AwsService {
  // Blocks. Gives the body of a reply with status 200. No fault holds a secret.
  [[nodiscard]] CloudResult<std::string> send(const Form& form) const;

  std::string name;
  std::string region;
  std::string url;
  std::string trusted_roots;
  std::optional<AwsCredentials> credentials;
  Instant deadline;
};

core::CloudFault not_sent(std::string why);
// `message` without the secret, which a service may quote to say that it is wrong.
std::string redacted(std::string message, const std::string& secret);

}  // namespace towline::host
