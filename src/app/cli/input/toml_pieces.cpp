#include "app/cli/input/toml_pieces.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

// Where the string that opens at `at` has its last quote.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string_view triple = quote == '"' ? R"(""")" : "'''";
  const std::string_view mark = text.substr(at).starts_with(triple) ? triple : triple.substr(2);
  for (at += mark.size(); at < text.size(); ++at) {
    if (text[at] == '\\' && quote == '"') {
      ++at;
    } else if (text[at] == quote && text.substr(at).starts_with(mark)) {
      // A long string may end in quotes of its own.
      return mark == triple ? std::min(text.find_first_not_of(quote, at), text.size()) - 1 : at;
    }
  }
  return text.size();
}

bool begins_task(std::string_view text) {
  const std::string_view line = trim(text.substr(0, text.find('\n')));
  return line.starts_with("[[") && trim(line.substr(2, line.find("]]") - 2)) == "task";
}

std::size_t lines_in(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count(text, '\n'));
}

}  // namespace

Result<std::vector<TomlPiece>> cut_at_tasks(std::string_view text, std::string_view name,
                                            std::size_t least_bytes) {
  std::vector<TomlPiece> pieces;
  std::size_t start = 0;
  std::size_t lines = 0;
  std::size_t dots = 0;  // The library recurses once for each part of a key, without a limit.
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') at = end_of_string(text, at);
    if (letter == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    if (letter == '\n' || letter == ',') dots = 0;
    if (letter == '.' && ++dots > limits::kJsonDepth) {
      return fail("{}, line {}: a key is nested deeper than the limit of {}", name,
                  lines_in(text.substr(0, at)) + 1, limits::kJsonDepth);
    }
    if (letter == '\n' && at + 1 - start >= least_bytes && begins_task(text.substr(at + 1))) {
      pieces.push_back({text.substr(start, at + 1 - start), lines});
      lines += lines_in(pieces.back().text);
      start = at + 1;
    }
  }
  pieces.push_back({text.substr(start), lines});
  return pieces;
}

}  // namespace towline::app
