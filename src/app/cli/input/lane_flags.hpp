// The flags that say which networks to use, and how to rebuild a lane. Each is also a variable.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/syntax.hpp"
#include "link/net/settings.hpp"
#include "link/protocol/types.hpp"

namespace towline::app {

class InterfaceFlags {
 public:
  void declare(Syntax& syntax);
  [[nodiscard]] Result<link::InterfaceFilter> make_filter() const;

 private:
  std::optional<std::vector<std::string>> include_;
  std::optional<std::vector<std::string>> exclude_;
};

class RecoveryFlags {
 public:
  void declare(Syntax& syntax);
  [[nodiscard]] Result<link::Recovery> make_recovery() const;

 private:
  std::optional<Duration> interval_;
  std::optional<std::optional<std::uint32_t>> retries_;  // The inner one is empty for `inf`.
};

}  // namespace towline::app
