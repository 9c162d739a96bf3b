// EC2 as a provider for a pool. It repeats nothing and waits for nothing: the pool decides that.
#pragma once

#include <string>

#include "base/result.hpp"
#include "base/time.hpp"
#include "core/cloud/api.hpp"
#include "host/ec2/credentials.hpp"

namespace towline::host {

// Thread-safe. Keeps credentials between calls.
class Ec2 {
 public:
  // Blocks. `user_data` is plain text, and only for launch and check.
  core::CloudAnswer call(const core::CloudCall& call, const std::string& user_data,
                         Duration timeout);

 private:
  Result<AwsService> service_for(const pb::Recipe& recipe, Instant deadline);

  Keyring keyring_;
};

// From AWS_REGION, AWS_DEFAULT_REGION or the config file.
Result<std::string> default_region(const std::string& profile);

}  // namespace towline::host
