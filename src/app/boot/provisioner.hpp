// Makes a server's calls to EC2, with the user data that brings the instances back to it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "host/boot/bundle.hpp"
#include "host/ec2/client.hpp"
#include "host/store/access_file.hpp"

namespace towline::app {

// Thread-safe.
class Provisioner {
 public:
  Provisioner(host::Access access, std::shared_ptr<host::Bundler> bundler,
              std::optional<std::string> log_filter)
      : access_(std::move(access)),
        bundler_(std::move(bundler)),
        log_filter_(std::move(log_filter)) {}

  // Blocks.
  core::CloudAnswer call(const core::CloudCall& call, Duration timeout);

 private:
  Result<std::string> user_data_for(const pb::Queue& queue);
  Result<std::string> user_data_to_check(pb::Queue queue);

  host::Access access_;
  std::shared_ptr<host::Bundler> bundler_;
  std::optional<std::string> log_filter_;
  host::Ec2 ec2_;
};

}  // namespace towline::app
