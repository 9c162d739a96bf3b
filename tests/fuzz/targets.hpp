// The parsers and decoders of outside input. A target must survive any bytes: it passes unless it
// crashes, trips a sanitizer or an assertion, or throws.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace towline::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view bytes);
  std::vector<std::string> seeds;  // Valid inputs, to start from.
};

std::vector<Target> text_targets();
std::vector<Target> binary_targets();

inline std::vector<Target> all_targets() {
  std::vector<Target> targets = text_targets();
  for (Target& target : binary_targets()) targets.push_back(std::move(target));
  return targets;
}

}  // namespace towline::fuzz
