#include "host/ec2/profiles.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

std::string settings_path(const std::string& variable, const std::string& name) {
  std::string path = aws_variable(variable);
  if (path.empty()) path = "~/.aws/" + name;
  return path.starts_with("~/") ? aws_variable("HOME") + path.substr(1) : path;
}

Result<IniSections> read_ini(const std::string& path) {
  if (!io::exists(path)) return IniSections{};
  return parse_ini(TRY(io::read_file(path, 16 * limits::kMiB)));
}

}  // namespace

std::string Profile::operator[](const std::string& key) const {
  const std::string* value = find_in(settings, key);
  return value != nullptr ? *value : "";
}

IniSections parse_ini(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  IniSections sections;
  std::string section;
  bool is_nested = false;  // Indented lines under a bare `s3 =` are that service's own.
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    if (line.empty() || line.front() == '#' || line.front() == ';') continue;
    if (line.front() == '[') {
      const std::string_view name = trim(line.substr(1, line.find(']') - 1));
      section = name.starts_with("profile ") ? fmt::format("profile {}", trim(name.substr(8)))
                                             : std::string{name};
      sections[section];
      is_nested = false;
      continue;
    }
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos || (is_nested && whole.front() != line.front())) continue;
    const std::string_view value = trim(line.substr(equals + 1));
    sections[section][in_lower_case(trim(line.substr(0, equals)))] = value;
    is_nested = value.empty();
  }
  return sections;
}

Result<Profile> read_profile(const std::string& name) {
  Profile profile{name.empty() ? aws_variable("AWS_PROFILE") : name};
  if (profile.name.empty()) profile.name = "default";
  const std::string config_path = settings_path("AWS_CONFIG_FILE", "config");
  const std::string keys_path = settings_path("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const IniSections config = TRY(read_ini(config_path));
  const IniSections keys = TRY(read_ini(keys_path));

  const bool is_default = profile.name == "default";
  bool is_found = is_default;
  for (const auto* section :
       {find_in(keys, profile.name), find_in(config, "profile " + profile.name),
        is_default ? find_in(config, profile.name) : nullptr}) {
    if (section == nullptr) continue;
    profile.settings.insert(section->begin(), section->end());
    is_found = true;
  }
  if (is_found) return profile;
  return fail("the AWS profile '{}' is in neither {} nor {}", profile.name, config_path, keys_path);
}

std::string aws_variable(const std::string& name) {
  return io::environment_variable(name).value_or("");
}

Result<std::string> endpoint_of(const std::string& service, const std::string& region,
                                const Profile& profile) {
  // It becomes part of a host's name, and that host is shown our session token.
  const auto is_plain = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '-';
  };
  if (region.empty() || !std::ranges::all_of(region, is_plain)) {
    return fail("'{}' is not the name of a region, like eu-west-1", region);
  }
  const std::string own = service == "ec2" ? "AWS_ENDPOINT_URL_EC2" : "AWS_ENDPOINT_URL_STS";
  for (const std::string& url :
       {aws_variable(own), aws_variable("AWS_ENDPOINT_URL"), profile["endpoint_url"]}) {
    if (!url.empty()) return url.ends_with('/') ? url : url + '/';
  }
  return fmt::format("https://{}.{}.amazonaws.com{}/", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

std::string trusted_roots_of(const Profile& profile) {
  const std::string path = aws_variable("AWS_CA_BUNDLE");
  return path.empty() ? profile["ca_bundle"] : path;
}

}  // namespace towline::host
