// AWS's standard chain of credentials. docs/ec2-setup.md gives the order.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "host/ec2/profiles.hpp"
#include "host/ec2/query.hpp"

namespace towline::host {

// Thread-safe. It keeps credentials that expire until they nearly have. Others are read afresh each
// time, so a key can be replaced under a running server.
class Keyring {
 public:
  // Blocks. `profile` is the one that the user named, which outranks keys in variables, or empty.
  Result<AwsCredentials> get(const std::string& profile, const std::string& region,
                             Instant deadline);
  void forget(const std::string& profile);

 private:
  struct Kept {
    AwsCredentials credentials;
    WallTime refresh_at;
  };

  std::mutex mutex_;
  std::map<std::string, Kept> kept_;
};

// As a credential process, a container's agent or the metadata service writes them.
Result<AwsCredentials> parse_credentials(std::string_view json, std::string_view source);

}  // namespace towline::host
