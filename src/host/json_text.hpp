// Reading JSON that comes from outside, and may have any shape.
#pragma once

#include <string>

namespace towline::host {

// Empty unless it is an object with a string under that key.
template <class Json>
std::string string_at(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].template get<std::string>()
                                                         : "";
}

}  // namespace towline::host
