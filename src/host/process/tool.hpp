// Runs another program, such as sbatch or nvidia-smi, to its end. This blocks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"

namespace towline::host {

struct Tool {
  std::vector<std::string> args;  // The first is sought in PATH.
  Duration timeout{};
  std::string directory;      // To run in, if it exists.
  std::string hidden_prefix;  // Variables that begin with it are withheld.
  std::string variable;       // One more, as NAME=VALUE.
  std::string input;
};

struct ToolRun {
  [[nodiscard]] bool has_succeeded() const { return status == 0; }

  std::optional<int> status;  // As from waitpid(). None if it was killed for taking too long.
  std::string out;
  std::string err;
  std::string account;  // For users: how it ended, and what it said.
};

// It fails only if the tool cannot be started. A tool does not outlive us.
Result<ToolRun> run(const Tool& tool);

// Its stdout, if it succeeds.
Result<std::string> output_of(const Tool& tool);

}  // namespace towline::host
