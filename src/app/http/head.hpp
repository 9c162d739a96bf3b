// As much of HTTP as browsers, Prometheus and an instance's script need of us.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace towline::app {

namespace http {

inline constexpr std::string_view kOk = "200 OK";
inline constexpr std::string_view kBadRequest = "400 Bad Request";
inline constexpr std::string_view kForbidden = "403 Forbidden";
inline constexpr std::string_view kNotFound = "404 Not Found";
inline constexpr std::string_view kNotAllowed = "405 Method Not Allowed";
inline constexpr std::string_view kGone = "410 Gone";
inline constexpr std::string_view kTooLarge = "413 Content Too Large";
inline constexpr std::string_view kBusy = "503 Service Unavailable";

}  // namespace http

struct HttpHead {
  std::string method;
  std::vector<std::string> path;  // The parts between its slashes.
  std::map<std::string, std::string> query;
  std::string host;  // In lower case, without the port and brackets.
  std::size_t body_size = 0;
  std::size_t size = 0;  // With the blank line.
};

// None until the blank line has come. What is malformed has no path.
std::optional<HttpHead> parse_http_head(std::string_view bytes);

// `fields` are further lines, each with its ending.
std::string http_reply_head(std::string_view status, std::size_t body_size = 0,
                            std::string_view fields = {});

}  // namespace towline::app
