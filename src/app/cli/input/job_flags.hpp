// The flags that describe a job, shared by `submit` and `run`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/input/job_options.hpp"
#include "app/cli/input/script.hpp"

namespace towline::app {

class JobFlags {
 public:
  enum class Style : std::uint8_t {
    batch,     // Output to files, and arguments as they stand.
    terminal,  // Output to the caller, and placeholders in arguments.
  };

  explicit JobFlags(Style style) : style_(style) {}

  void declare(Syntax& syntax);
  [[nodiscard]] bool reads_stdin() const { return reads_stdin_; }
  // Reads the files that the flags name, and logs a warning for each likely mistake.
  [[nodiscard]] Result<pb::JobSpec> build(bool joins_open_job = false) const;

 private:
  enum class Directives : std::uint8_t { automatic, file, input, off };

  [[nodiscard]] Result<Script> find_script(const std::string& input) const;
  [[nodiscard]] Result<JobOptions> options_with(const Script& script) const;
  [[nodiscard]] Result<pb::TaskSpec> build_task(const JobOptions& options,
                                                const Script& script) const;

  Style style_;
  std::vector<std::string> program_;
  JobOptions options_;
  bool reads_stdin_ = false;
  Directives directives_ = Directives::automatic;
};

}  // namespace towline::app
