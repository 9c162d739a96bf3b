// What AWS's replies say. Any bytes may be given: what cannot be read is a fault.
#pragma once

#include <expected>
#include <map>
#include <string>
#include <vector>

#include "core/cloud/api.hpp"
#include "host/ec2/http.hpp"

namespace towline::host {

template <class T = void>
using CloudResult = std::expected<T, core::CloudFault>;

struct TemplateVersion {
  std::uint32_t number = 0;
  bool is_default = false;
  std::string description;
  std::string image;
  std::string instance_type;
  std::string user_data;  // In base64.
  bool terminates_on_shutdown = false;
  bool has_interfaces = false;
};

struct TemplateVersions {
  std::vector<TemplateVersion> versions;
  std::string next_page;
};

// Images or instance types, each with the architectures that it suits.
using Architectures = std::map<std::string, std::vector<std::string>>;

struct RoleKeys {
  std::string key_id;
  std::string secret;
  std::string token;
  std::string expiration;
};

// Of a reply whose status is not 200.
core::CloudFault parse_fault(const HttpReply& reply);

// To RunInstances, CreateFleet, DescribeInstances, TerminateInstances or DescribeInstanceStatus.
CloudResult<core::CloudAnswer> parse_answer(const std::string& action, const std::string& body);
// To DescribeLaunchTemplateVersions or CreateLaunchTemplateVersion.
CloudResult<TemplateVersions> parse_versions(const std::string& action, const std::string& body);
// To DescribeImages or DescribeInstanceTypes.
CloudResult<Architectures> parse_architectures(const std::string& action, const std::string& body);
// To AssumeRole or AssumeRoleWithWebIdentity.
CloudResult<RoleKeys> parse_role_keys(const std::string& action, const std::string& body);

}  // namespace towline::host
