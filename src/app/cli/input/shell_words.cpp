#include "app/cli/input/shell_words.hpp"

#include <algorithm>
#include <cctype>

namespace towline::app {

Result<std::vector<std::string>> parse_shell_words(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n";
  constexpr std::string_view kEscapedInQuotes = "$`\"\\\n";
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && at + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && kEscapedInQuotes.contains(text[at + 1])));
    if (escapes && text[++at] == '\n') continue;
    const bool was_in_word = std::exchange(is_in_word, quote != 0 || !kBlanks.contains(letter));
    if (!is_in_word) continue;
    if (!was_in_word) words.emplace_back();
    if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      quote = 0;
    } else {
      words.back() += text[at];
    }
  }
  if (quote != 0) return fail("a quote in the command is not closed");
  if (words.empty()) return fail("the command is empty");
  return words;
}

}  // namespace towline::app
