#include "host/ec2/credentials.hpp"

#include <nlohmann/json.hpp>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/ec2/metadata.hpp"
#include "host/json_text.hpp"
#include "host/process/tool.hpp"
#include "io/address.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr Duration kRefreshMargin = 15min;
constexpr int kLongestRoleChain = 8;
constexpr std::string_view kStsVersion = "2011-06-15";

using Found = Result<std::optional<AwsCredentials>>;  // None if the source is not set up.

struct Quest {
  std::string region;
  Instant deadline;
};

Result<std::string> read_token(const std::string& path) {
  return std::string{trim(TRY(io::read_file(path, limits::kMiB)))};
}

Found keys_in_variables() {
  AwsCredentials keys{aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                      aws_variable("AWS_SESSION_TOKEN")};
  if (keys.key_id.empty()) return std::nullopt;
  if (keys.secret.empty()) {
    return fail("AWS_ACCESS_KEY_ID is set, and AWS_SECRET_ACCESS_KEY is not");
  }
  return keys;
}

// The request may carry a token, so in plain text it goes only to this machine or to its agent.
bool is_fit_for_tokens(std::string_view url) {
  const auto plain = parse_plain_url(url);
  if (!plain) return url.starts_with("https://");
  const std::string& host = plain->host;
  const auto ip = io::parse_ip(host);
  return (ip && ip->is_loopback()) || host == "localhost" || host == "169.254.170.2" ||
         host == "169.254.170.23" || host == "fd00:ec2::23";
}

Found keys_of_container(const Quest& quest) {
  const std::string relative = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  HttpRequest request{.url = relative.empty() ? aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                              : "http://169.254.170.2" + relative,
                      .deadline = quest.deadline,
                      .bypasses_proxies = true};
  if (request.url.empty()) return std::nullopt;
  if (!is_fit_for_tokens(request.url)) {
    return fail("AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name this machine");
  }
  const std::string file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : TRY(read_token(file));
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  const auto reply = send_http(request);
  if (reply && reply->status == 200) {
    return TRY(parse_credentials(reply->body, "the container's agent"));
  }
  return fail("the container's agent gave no credentials: {}",
              reply ? fmt::format("HTTP {}", reply->status) : reply.error().message);
}

Found keys_of_instance(const Quest& quest) {
  const std::string path = "iam/security-credentials/";
  const auto roles = TRY(ask_metadata(path, quest.deadline));
  if (!roles) return fail("this instance has no instance profile");
  const std::string role{trim(split(*roles, '\n').front())};
  const auto keys = TRY(ask_metadata(path + role, quest.deadline));
  return TRY(parse_credentials(keys.value_or(""), "the metadata service"));
}

// Its stdout may hold keys, so it is never quoted.
Found keys_from_process(const std::string& command, const Quest& quest) {
  const ToolRun ran = TRY(run({{"/bin/sh", "-c", command}, quest.deadline - io::instant()}));
  if (ran.has_succeeded()) return TRY(parse_credentials(ran.out, "the credential_process"));
  return fail("the credential_process {}: {}", ran.status ? "failed" : "took too long",
              head(trim(ran.err), 1000));
}

// With `keys`, or else with the web identity in the role's token file.
Found assume_role(const Profile& role, std::optional<AwsCredentials> keys, const Quest& quest) {
  Form form{keys ? "AssumeRole" : "AssumeRoleWithWebIdentity", kStsVersion};
  const std::string session = role["role_session_name"];
  form.add("RoleArn", role["role_arn"])
      .add("RoleSessionName", session.empty() ? "towline" : session);
  form.add("DurationSeconds", role["duration_seconds"]);
  const std::string identity = keys ? "" : TRY(read_token(role["web_identity_token_file"]));
  form.add("WebIdentityToken", identity).add("ExternalId", keys ? role["external_id"] : "");

  const AwsService sts{"sts",
                       quest.region,
                       TRY(endpoint_of("sts", quest.region, role)),
                       trusted_roots_of(role),
                       std::move(keys),
                       quest.deadline};
  const auto body = sts.send(form);
  const auto given = body ? parse_role_keys(form.action(), *body) : std::unexpected(body.error());
  if (!given) {
    return fail("cannot assume the role {}: {}: {}", role["role_arn"], given.error().code,
                redacted(given.error().message, identity));
  }
  return AwsCredentials{given->key_id, given->secret, given->token,
                        parse_aws_time(given->expiration)};
}

Found keys_written_in(const Profile& profile) {
  AwsCredentials keys{profile["aws_access_key_id"], profile["aws_secret_access_key"],
                      profile["aws_session_token"]};
  if (keys.key_id.empty()) return std::nullopt;
  if (keys.secret.empty()) {
    return fail("the profile '{}' lacks aws_secret_access_key", profile.name);
  }
  return keys;
}

Found keys_of_profile(const Profile& profile, const Quest& quest, int depth);

Found keys_behind_role(const Profile& profile, const Quest& quest, int depth) {
  const std::string source = profile["source_profile"];
  if (source == profile.name) return keys_written_in(profile);
  if (!source.empty()) return keys_of_profile(TRY(read_profile(source)), quest, depth + 1);
  const std::string kind = profile["credential_source"];
  if (kind == "Environment") return keys_in_variables();
  if (kind == "EcsContainer") return keys_of_container(quest);
  if (kind == "Ec2InstanceMetadata") return keys_of_instance(quest);
  return std::nullopt;
}

Found keys_of_profile(const Profile& profile, const Quest& quest, int depth) {
  if (depth > kLongestRoleChain) {
    return fail("the source_profile of '{}' leads in a circle", profile.name);
  }
  for (const char* key : {"sso_session", "sso_start_url", "login_session", "mfa_serial"}) {
    if (profile[key].empty()) continue;
    return fail(
        "the profile '{0}' has {1}, which Towline does not support; use another profile with "
        "`credential_process = aws configure export-credentials --profile {0}`",
        profile.name, key);
  }
  const bool has_keys = !profile["aws_access_key_id"].empty();
  if (!profile["role_arn"].empty() && (depth == 0 || !has_keys)) {
    if (!profile["web_identity_token_file"].empty()) return assume_role(profile, {}, quest);
    if (auto keys = TRY(keys_behind_role(profile, quest, depth))) {
      return assume_role(profile, std::move(keys), quest);
    }
    return fail("the profile '{}' needs a source_profile or credential_source that has keys",
                profile.name);
  }
  if (has_keys || profile["credential_process"].empty()) return keys_written_in(profile);
  return keys_from_process(profile["credential_process"], quest);
}

Found keys_of_web_identity(Profile profile, const Quest& quest) {
  const std::string file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (file.empty()) return std::nullopt;
  profile.settings["web_identity_token_file"] = file;
  profile.settings["role_arn"] = aws_variable("AWS_ROLE_ARN");
  profile.settings["role_session_name"] = aws_variable("AWS_ROLE_SESSION_NAME");
  if (profile["role_arn"].empty()) {
    return fail("AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not");
  }
  return assume_role(profile, {}, quest);
}

Result<AwsCredentials> find_credentials(const std::string& named, const Quest& quest) {
  const Profile profile = TRY(read_profile(named));
  std::optional<AwsCredentials> keys;
  if (named.empty()) keys = TRY(keys_in_variables());
  if (!keys && named.empty()) keys = TRY(keys_of_web_identity(profile, quest));
  if (!keys) keys = TRY(keys_of_profile(profile, quest, 0));
  if (!keys) keys = TRY(keys_of_container(quest));
  if (keys) return *keys;
  const Found last = keys_of_instance(quest);
  if (last) return last->value();
  return fail(
      "there are no AWS credentials in the server's variables, in the profile '{}' or from an "
      "instance profile ({}); run `aws configure`, or start the server with AWS_ACCESS_KEY_ID and "
      "AWS_SECRET_ACCESS_KEY",
      profile.name, last.error().message);
}

}  // namespace

// The lock is not held while fetching, or one hung source would hold up every call.
Result<AwsCredentials> Keyring::get(const std::string& profile, const std::string& region,
                                    Instant deadline) {
  std::unique_lock lock{mutex_};
  const Kept* found = find_in(kept_, profile);
  const std::optional<Kept> old = found != nullptr ? std::optional{*found} : std::nullopt;
  lock.unlock();
  if (old && io::now().wall < old->refresh_at) return old->credentials;

  Result<AwsCredentials> fresh = find_credentials(profile, {region, deadline});
  const WallTime now = io::now().wall;
  if (!fresh && old && now < old->credentials.expires_at) return old->credentials;
  if (fresh && fresh->expires_at) {
    lock.lock();
    const WallTime end = *fresh->expires_at;
    kept_[profile] = {*fresh, end - std::min(kRefreshMargin, (end - now) / 2)};
  }
  return fresh;
}

void Keyring::forget(const std::string& profile) {
  const std::scoped_lock lock{mutex_};
  kept_.erase(profile);
}

Result<AwsCredentials> parse_credentials(std::string_view json, std::string_view source) {
  const auto object = nlohmann::json::parse(json, nullptr, false);
  const auto field = [&](const char* key) { return string_at(object, key); };
  AwsCredentials keys{field("AccessKeyId"), field("SecretAccessKey"),
                      object.contains("Token") ? field("Token") : field("SessionToken"),
                      parse_aws_time(field("Expiration"))};
  if (keys.key_id.empty() || keys.secret.empty()) {
    return fail("{} gave no JSON with AccessKeyId and SecretAccessKey", source);
  }
  return keys;
}

}  // namespace towline::host
