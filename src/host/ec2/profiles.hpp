// AWS's settings, from variables and from its config and credentials files. Reading those blocks.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::host {

struct Profile {
  // Empty if it is not set.
  [[nodiscard]] std::string operator[](const std::string& key) const;

  std::string name;
  std::map<std::string, std::string> settings;
};

using IniSections = std::map<std::string, std::map<std::string, std::string>>;
IniSections parse_ini(std::string_view text);

// Without a name it is AWS_PROFILE's, or else the default one, which need not exist.
Result<Profile> read_profile(const std::string& name);

// Empty if it is not set, which AWS's tools take to be the same.
std::string aws_variable(const std::string& name);

// `service` is "ec2" or "sts".
Result<std::string> endpoint_of(const std::string& service, const std::string& region,
                                const Profile& profile);
std::string trusted_roots_of(const Profile& profile);

}  // namespace towline::host
