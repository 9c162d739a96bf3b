#include "host/ec2/query.hpp"

namespace towline::host {

CloudResult<std::string> AwsService::send(const Form& form) const {
  HttpRequest request{.url = url,
                      .headers = {"Content-Type: application/x-www-form-urlencoded; charset=utf-8"},
                      .body = form.text(),
                      .deadline = deadline,
                      .trusted_roots = trusted_roots};
  const AwsCredentials keys = credentials.value_or(AwsCredentials{});
  if (credentials) request.signer = {region, name, keys.key_id, keys.secret};
  if (!keys.token.empty()) request.headers.push_back("X-Amz-Security-Token: " + keys.token);

  auto reply = send_http(request);
  if (!reply) {
    core::CloudFault fault = not_sent(reply.error().message);
    if (reply.error().may_have_left) fault.code = core::CloudFault::kNoReply;
    return std::unexpected(std::move(fault));
  }
  if (reply->status == 200) return std::move(reply->body);
  reply->body = redacted(std::move(reply->body), keys.token);
  return std::unexpected(parse_fault(*reply));
}

core::CloudFault not_sent(std::string why) {
  return {std::string{core::CloudFault::kNotSent}, std::move(why)};
}

std::string redacted(std::string message, const std::string& secret) {
  constexpr std::string_view kBlank = "[secret]";
  constexpr std::size_t kShortestSecret = 12;  // A mock's "test" would garble every message.
  if (secret.size() < kShortestSecret) return message;
  for (std::size_t at = 0; (at = message.find(secret, at)) != std::string::npos;) {
    message.replace(at, secret.size(), kBlank);
  }
  return message;
}

}  // namespace towline::host
