#include "host/ec2/form.hpp"
#include "base/text.hpp"

#include <openssl/evp.h>

#include <cctype>

namespace towline::host {

Form::Form(std::string_view action, std::string_view version)
    : action_(action), text_(fmt::format("Action={}&Version={}", action, version)) {}

Form& Form::add(std::string_view name, std::string_view value) {
  return value.empty() ? *this : add_even_if_empty(name, value);
}

Form& Form::add_even_if_empty(std::string_view name, std::string_view value) {
  text_ += fmt::format("&{}={}", name, percent_encoded(value, "-_.~"));
  return *this;
}

std::string to_base64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

Result<std::string> from_base64(std::string_view text) {
  std::string packed{text};
  std::erase_if(packed, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::string bytes(packed.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(packed.data()),
                                   static_cast<int>(packed.size()));
  const int padding = packed.ends_with("==") ? 2 : static_cast<int>(packed.ends_with('='));
  if (size < padding) return fail("it is not base64");
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace towline::host
