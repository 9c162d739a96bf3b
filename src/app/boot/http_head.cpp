#include "app/boot/http_head.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace towline::app {

std::optional<HttpHead> parse_http_head(std::string_view bytes) {
  const std::size_t blank = bytes.find("\r\n\r\n");
  if (blank == std::string_view::npos) return std::nullopt;
  const auto lines = split(bytes.substr(0, blank), '\n');
  const auto words = split(lines.front(), ' ');
  HttpHead head{.method = std::string{words.front()}, .size = blank + 4};
  if (words.size() != 3 || !words[1].starts_with('/')) return head;
  for (const std::string_view part : split(words[1].substr(1), '/')) head.path.emplace_back(part);
  for (const std::string_view line : lines) {
    const std::size_t colon = line.find(':');
    if (in_lower_case(line.substr(0, colon)) != "content-length") continue;
    head.body_size = parse_uint(trim(line.substr(colon + 1))).value_or(UINT32_MAX);
  }
  return head;
}

std::string http_reply_head(std::string_view status, std::size_t body_size) {
  return fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", status,
                     body_size);
}

}  // namespace towline::app
