#include "host/ec2/metadata.hpp"

#include <ctime>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/ec2/http.hpp"
#include "host/ec2/profiles.hpp"
#include "host/json_text.hpp"
#include "io/conversation.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

// Off EC2 nothing answers, and a user waits to hear that there are no credentials.
constexpr Duration kMetadataTimeout = 2s;
constexpr int kTriesForId = 4;
constexpr int kLastYear = 2200;  // Nanoseconds run out soon after.

std::string metadata_endpoint() {
  std::string url = aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
  if (url.ends_with('/')) url.pop_back();
  if (!url.empty()) return url;
  const bool is_v6 =
      in_lower_case(aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE")) == "ipv6";
  return is_v6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
}

// Not through libcurl: a worker brings its own OpenSSL, with which the image's libcurl may not
// load. A reply to HTTP/1.0 is simply all that comes before the close.
Result<HttpReply> request_metadata(std::string_view method, const std::string& path,
                                   const std::string& header, Instant deadline) {
  const std::string endpoint = metadata_endpoint();
  const auto url = parse_plain_url(endpoint);
  if (!url) return fail("the metadata service's address, {}, is no http:// URL", endpoint);
  deadline = std::min(deadline, io::instant() + kMetadataTimeout);
  io::Conversation talk = TRY(io::Conversation::open(url->host, url->port, deadline));
  TRY(talk.send(
      fmt::format("{} {}/latest/{} HTTP/1.0\r\nHost: {}\r\nContent-Length: 0\r\n{}\r\n\r\n", method,
                  url->path, path, url->authority, header)));
  std::string text;
  while (text.size() < limits::kMiB) {
    const std::string piece = TRY(talk.receive());
    if (piece.empty()) break;
    text += piece;
  }
  const std::size_t blank = text.find("\r\n\r\n");
  const auto status = parse_uint(std::string_view{text}.substr(text.find(' ') + 1, 3));
  if (!status || blank == std::string::npos) return fail("{} does not speak HTTP", endpoint);
  return HttpReply{static_cast<int>(*status), text.substr(blank + 4)};
}

}  // namespace

Result<std::optional<std::string>> ask_metadata(const std::string& path, Instant deadline) {
  if (in_lower_case(aws_variable("AWS_EC2_METADATA_DISABLED")) == "true") {
    return fail("AWS_EC2_METADATA_DISABLED forbids asking the metadata service");
  }
  HttpReply reply = TRY(
      request_metadata("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60", deadline));
  if (reply.status == 200) {
    reply = TRY(request_metadata("GET", "meta-data/" + path,
                                 "X-aws-ec2-metadata-token: " + reply.body, deadline));
    if (reply.status == 404) return std::nullopt;
  }
  if (reply.status != 200) return fail("the metadata service answered with HTTP {}", reply.status);
  return std::move(reply.body);
}

Result<std::string> own_instance_id() {
  for (int tries = 1;; ++tries) {
    const auto id = ask_metadata("instance-id", Instant::max());
    if (id && *id && (*id)->starts_with("i-")) return std::string{trim(**id)};
    if (tries == kTriesForId) {
      return fail("this seems to be no EC2 instance: {}",
                  id ? "the metadata service knows no instance id" : id.error().message);
    }
    std::this_thread::sleep_for(tries * 250ms);
  }
}

Result<std::optional<WallTime>> ask_spot_notice() {
  const auto notice = TRY(ask_metadata("spot/instance-action", Instant::max()));
  if (!notice) return std::nullopt;
  return TRY(parse_spot_notice(*notice));
}

Result<WallTime> parse_spot_notice(std::string_view json) {
  const auto notice = nlohmann::json::parse(json, nullptr, false);
  if (const auto time = parse_aws_time(string_at(notice, "time"))) return *time;
  return fail("the spot notice has no time: {}", head(json, 200));
}

std::optional<WallTime> parse_aws_time(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr || parts.tm_year < 70 || parts.tm_year > kLastYear - 1900) {
    return std::nullopt;
  }
  while (*rest == '.' || (*rest >= '0' && *rest <= '9')) ++rest;
  std::tm zone{};
  if (*rest != '\0' && ::strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  return WallTime{std::chrono::seconds{::timegm(&parts) - zone.tm_gmtoff}};
}

}  // namespace towline::host
