// One HTTP request, through libcurl. The library is loaded on first use: it and what it links to
// take longer to load than most commands take to run.
#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace towline::host {

struct HttpRequest {
  struct Signer {
    std::string region;
    std::string service;
    std::string key_id;
    std::string secret;
  };

  std::string url;
  std::vector<std::string> headers;  // "Name: value".
  std::string body;                  // With one it is a POST.
  Instant deadline;
  std::optional<Signer> signer;  // For SigV4.
  std::string trusted_roots;     // A file, in place of the system's.
  bool bypasses_proxies = false;
};

struct HttpReply {
  int status = 0;
  std::string body;
};

struct HttpFailure {
  std::string message;
  bool may_have_left = false;
};

struct PlainUrl {
  std::string authority;  // The host and the port, as written.
  std::string host;
  std::uint16_t port = 0;
  std::string path;
};

// None unless it begins with http:// and names no user.
std::optional<PlainUrl> parse_plain_url(std::string_view url);

// Blocks. It follows no redirection and repeats nothing.
std::expected<HttpReply, HttpFailure> send_http(const HttpRequest& request);

}  // namespace towline::host
