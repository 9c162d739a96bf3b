// As much of HTTP as an instance's script uses.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace towline::app {

struct HttpHead {
  std::string method;
  std::vector<std::string> path;  // The parts between its slashes.
  std::size_t body_size = 0;
  std::size_t size = 0;  // With the blank line.
};

// None until the blank line has come. What is malformed has no path.
std::optional<HttpHead> parse_http_head(std::string_view bytes);

std::string http_reply_head(std::string_view status, std::size_t body_size = 0);

}  // namespace towline::app
