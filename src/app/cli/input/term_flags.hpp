// The flags for cards and windows, which leases, jobs and job files share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/syntax.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::app {

Result<std::vector<std::string>> parse_card_names(std::string_view text);
Result<pb::Terms::Class> parse_class(std::string_view text);
// With its zone's shifts.
Result<pb::Window> parse_zoned_window(std::string_view text);

struct TermFlags {
  // Only which cards, and how much of them.
  void declare_cards(Syntax& syntax);
  void declare(Syntax& syntax, std::string_view usual_class);
  // Takes from the script what the command line left open.
  void fall_back_on(const TermFlags& script);
  // It leaves a task without terms as it is.
  void apply_to(pb::TaskSpec& task) const;

  std::optional<std::vector<std::string>> names;
  std::optional<std::uint32_t> count;
  std::optional<std::uint64_t> memory;
  std::optional<pb::Terms::Class> rank;
  bool is_pinned = false;
  std::optional<Duration> grace;
  std::optional<pb::Window> window;
};

}  // namespace towline::app
