// The flags that describe a job, shared by `submit` and `run`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/syntax.hpp"
#include "base/id_set.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::app {

class JobFlags {
 public:
  enum class Style : std::uint8_t {
    batch,     // Output to files, and arguments as they stand.
    terminal,  // Output to the caller, and placeholders in arguments.
  };

  explicit JobFlags(Style style) : style_(style) {}

  void declare(Syntax& syntax);
  // Reads the entry file, if there is one, and logs a warning for each likely mistake.
  [[nodiscard]] Result<pb::JobSpec> build() const;

 private:
  [[nodiscard]] Result<pb::TaskSpec> build_task() const;
  [[nodiscard]] pb::Sink build_sink(const std::optional<pb::Sink>& given,
                                    std::string_view extension) const;
  [[nodiscard]] Result<IdSet> add_entries(pb::JobSpec& spec) const;

  Style style_;
  std::vector<std::string> program_;
  std::optional<std::string> name_;
  std::optional<IdSet> array_;
  std::optional<std::string> each_line_;
  std::optional<std::string> from_json_;
  std::uint32_t cpus_ = 1;
  std::int32_t priority_ = 0;
  Duration time_limit_{};
  std::uint32_t crash_limit_ = 5;
  std::vector<pb::Variable> env_;
  std::string cwd_ = "%{SUBMIT_DIR}";
  std::optional<pb::Sink> out_;
  std::optional<pb::Sink> err_;
};

// Gives the tasks our environment and umask in place of the worker's. The worker of a background
// server has only those of whichever command happened to wake it.
void pass_on_environment(pb::TaskSpec& task, bool is_background);

}  // namespace towline::app
