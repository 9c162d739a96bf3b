#include "app/cli/input/script.hpp"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "app/cli/input/entries.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kScriptBytes = 32 * limits::kKiB;

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

// None if a quote is left open.
std::optional<std::vector<std::string>> split_words(std::string_view text, bool has_quotes) {
  std::vector<std::string> words;
  bool is_in_word = false;
  bool is_quoted = false;
  for (const char letter : text) {
    const bool was_in_word = std::exchange(is_in_word, is_quoted || !is_blank(letter));
    if (is_in_word && !was_in_word) words.emplace_back();
    if (has_quotes && letter == '"') {
      is_quoted = !is_quoted;
    } else if (is_in_word) {
      words.back() += letter;
    }
  }
  return is_quoted ? std::nullopt : std::optional{std::move(words)};
}

bool is_directive(std::string_view line) {
  const std::string_view mark = line.substr(0, line.find_first_of(" \t"));
  return mark == "#HQ" || mark == "#TOWLINE";
}

using Words = std::vector<Script::Word>;

// Applies the option at `word`, and moves on to its value if that is the next word.
Result<> apply_option(Words::const_iterator& word, Words::const_iterator end, const Syntax& syntax,
                      std::set<std::string>& given) {
  const std::size_t equals = word->text.find('=');
  const std::string name = word->text.substr(0, equals);
  if (!name.starts_with('-')) {
    return fail("'{}' is not an option; only double quotes group words, and no comment may follow",
                word->text);
  }
  const auto option = std::ranges::find(syntax.parameters, name, &Parameter::name);
  if (option == syntax.parameters.end()) {
    return fail("{} is not an option that a directive can give", name);
  }
  if (!given.insert(name).second && !option->is_repeatable) {
    return fail("{} is given more than once", name);
  }
  for (const Parameter& one : syntax.parameters) {
    for (const std::string& other : one.excluded) {
      if (given.contains(one.name) && given.contains(other)) {
        return fail("{} excludes {}", one.name, other);
      }
    }
  }

  std::string value;
  if (equals != std::string::npos) {
    if (option->value_name.empty()) return fail("{} takes no value", name);
    value = word->text.substr(equals + 1);
  } else if (!option->value_name.empty()) {
    ++word;
    if (word == end || word->text.starts_with("--")) return fail("{} needs a value", name);
    value = word->text;
  }
  const Result<> accepted = option->accept(value);
  return accepted ? accepted : fail("{}: {}", name, accepted.error().message);
}

}  // namespace

Result<Script> parse_script(std::string_view text, std::string name) {
  Script script{std::move(name)};
  const char line_end = line_end_of(text);
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find(line_end));
    const std::string_view line = trim(whole);
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    if (!line.empty() && !line.starts_with('#')) break;
    if (number == 1 && line.starts_with("#!")) {
      script.interpreter = split_words(line.substr(2), false).value();
      if (whole.ends_with('\r') || line_end == '\r') {
        script.doubt = fmt::format(
            "The shebang of {} ends in a carriage return (CR), as on Windows. A shell takes each "
            "CR "
            "for part of a command; `dos2unix` removes them",
            script.name);
      }
    }
    if (!is_directive(line)) continue;
    auto words = split_words(line, true);
    if (!words) return fail("{}, line {}: a quote is not closed", script.name, number);
    for (std::string& word : std::span{*words}.subspan(1)) {
      script.directives.push_back({std::move(word), number});
    }
  }
  return script;
}

Result<Script> read_script(const std::string& path) {
  const io::Fd file = TRY(io::open_file(path, O_RDONLY));
  std::string bytes;
  const Result<> read = io::read_in_pieces(file, path, [&](std::string_view piece) -> Result<> {
    bytes += piece;
    return bytes.size() > kScriptBytes ? fail("that is enough") : Result<>{};
  });
  const bool is_cut = bytes.size() > kScriptBytes;
  if (!read && !is_cut) return std::unexpected(read.error());
  std::string text = TRY(decode_text(bytes.substr(0, kScriptBytes), path));
  if (is_cut) text.erase(text.rfind('\n') + 1);  // Half a directive could mean something else.
  return parse_script(text, path);
}

Result<> apply_directives(const Script& script, const Syntax& syntax) {
  std::set<std::string> given;
  for (auto word = script.directives.begin(); word != script.directives.end(); ++word) {
    const std::size_t line = word->line;
    const Result<> applied = apply_option(word, script.directives.end(), syntax, given);
    if (!applied) return fail("{}, line {}: {}", script.name, line, applied.error().message);
  }
  return {};
}

}  // namespace towline::app
