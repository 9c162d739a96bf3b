#include "app/http/head.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace towline::app {
namespace {

std::pair<std::string_view, std::string_view> cut_at(char mark, std::string_view text) {
  const std::size_t at = text.find(mark);
  return {text.substr(0, at), at == std::string_view::npos ? "" : text.substr(at + 1)};
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte =
        text[at] == '%' && at + 2 < text.size() ? from_hex(text.substr(at + 1, 2)) : std::nullopt;
    plain += byte.value_or(std::string{text[at]});
    if (byte) at += 2;
  }
  return plain;
}

std::string_view without_port(std::string_view host) {
  return host.starts_with('[') ? cut_at(']', host.substr(1)).first : cut_at(':', host).first;
}

}  // namespace

std::optional<HttpHead> parse_http_head(std::string_view bytes) {
  const std::size_t blank = bytes.find("\r\n\r\n");
  if (blank == std::string_view::npos) return std::nullopt;
  const auto lines = split(bytes.substr(0, blank), '\n');
  const auto words = split(lines.front(), ' ');
  HttpHead head{.method = std::string{words.front()}, .size = blank + 4};
  if (words.size() != 3 || !words[1].starts_with('/')) return head;
  const auto [path, query] = cut_at('?', words[1].substr(1));
  for (const std::string_view part : split(path, '/')) head.path.emplace_back(part);
  for (const std::string_view part : split(query, '&')) {
    const auto [name, value] = cut_at('=', part);
    if (!name.empty()) head.query.emplace(name, unescaped(value));
  }
  for (const std::string_view line : lines) {
    const auto [name, value] = cut_at(':', line);
    if (in_lower_case(name) == "host") head.host = in_lower_case(without_port(trim(value)));
    if (in_lower_case(name) != "content-length") continue;
    head.body_size = parse_uint(trim(value)).value_or(UINT32_MAX);
  }
  return head;
}

std::string http_reply_head(std::string_view status, std::size_t body_size,
                            std::string_view fields) {
  return fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\nConnection: close\r\n{}\r\n", status,
                     body_size, fields);
}

}  // namespace towline::app
