// The settings that keep a job's tasks from starting.
#pragma once

#include <optional>
#include <vector>

#include "app/cli/syntax.hpp"
#include "model.pb.h"

namespace towline::app {

// Stands for `last` among the jobs that a spec comes after, until the server has been asked.
inline constexpr std::uint32_t kLastJob = 0;

Result<std::vector<std::uint32_t>> parse_awaited(std::string_view text);

struct GateFlags {
  void declare(Syntax& syntax);
  void declare_max_running(Syntax& syntax);
  // Takes from the script what the command line left open.
  void fall_back_on(const GateFlags& script);
  void apply_to(pb::JobSpec& spec) const;

  std::vector<std::uint32_t> after;
  std::vector<std::uint32_t> after_any;
  std::optional<std::uint32_t> max_running;
};

}  // namespace towline::app
