// Small text operations, with no regard to locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace towline {

std::string_view trim(std::string_view text);

// Keeps empty parts: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);

// Decimal digits, which may be grouped as in 10_000.
std::optional<std::uint32_t> parse_uint(std::string_view text);

// Two lowercase digits for each byte, and back from either case.
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);

// "1 task", "2 tasks".
std::string counted(std::uint64_t count, std::string_view noun);

// What a shell reads as that one word.
std::string quoted_for_shell(const std::string& word);

// As a URL has it. Letters, digits and the characters in `kept` stay as they are.
std::string percent_encoded(std::string_view text, std::string_view kept);

std::string in_lower_case(std::string_view text);

// Spells out control characters (but newlines) and invalid UTF-8, so that text from users and
// peers cannot drive a terminal.
std::string printable(std::string_view text);

// The first or last bytes of UTF-8 text, at most `bytes` of them and no part of a character.
std::string_view head(std::string_view text, std::size_t bytes);
std::string_view tail(std::string_view text, std::size_t bytes);

// The terminal columns that UTF-8 text fills.
std::size_t display_width(std::string_view text);

}  // namespace towline
