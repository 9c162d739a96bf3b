// The body of a request to AWS's Query API.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline::host {

class Form {
 public:
  static constexpr std::string_view kEc2Version = "2016-11-15";

  explicit Form(std::string_view action, std::string_view version = kEc2Version);

  // An empty value is left out.
  Form& add(std::string_view name, std::string_view value);
  Form& add_even_if_empty(std::string_view name, std::string_view value);

  template <class Values>
  Form& add_list(std::string_view name, const Values& values) {
    for (int number = 0; const auto& value : values) {
      add(fmt::format("{}.{}", name, ++number), value);
    }
    return *this;
  }

  [[nodiscard]] const std::string& action() const { return action_; }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string action_;
  std::string text_;
};

std::string to_base64(std::string_view bytes);
Result<std::string> from_base64(std::string_view text);

}  // namespace towline::host
