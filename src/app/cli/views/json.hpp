// What the JSON documents have in common.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "app/cli/views/wording.hpp"
#include "base/time.hpp"

namespace towline::app {

using Json = nlohmann::json;

namespace json {

inline Json or_null(bool is_set, Json value) { return is_set ? std::move(value) : Json{}; }
inline Json unless_empty(const std::string& text) { return or_null(!text.empty(), text); }
inline Json unless_zero(std::uint64_t number) { return or_null(number != 0, number); }
inline Json seconds(std::int64_t ns) { return or_null(ns != 0, to_seconds(Duration{ns})); }
inline Json time(std::int64_t ns) { return or_null(ns != 0, timestamp(ns)); }

// For the name of a state: "HEARTBEAT LOST" gives "heartbeat_lost".
inline std::string snake_case(std::string_view name) {
  std::string lower;
  for (const char letter : name) {
    lower += letter == ' ' ? '_' : static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace json
}  // namespace towline::app
