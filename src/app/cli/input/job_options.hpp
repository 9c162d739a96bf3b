// The flags that a job can take from the command line or from the directives of its script.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/input/gate_flags.hpp"
#include "app/cli/input/policy_flags.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/syntax.hpp"
#include "base/amount.hpp"

namespace towline::app {

struct JobOptions {
  // The default is a text for the help, in which {} is the channel.
  void declare(Syntax& syntax, std::string_view default_output);
  // Takes from the script what the command line left open.
  void fall_back_on(const JobOptions& script);
  [[nodiscard]] bool gives_cpus_twice() const;
  // Without the command, and without what only the submitter's surroundings can tell.
  [[nodiscard]] pb::TaskSpec describe_task() const;

  std::optional<std::string> name;
  std::optional<std::uint32_t> max_fails;
  GateFlags gate;

  std::optional<IdSet> array;
  std::optional<std::string> each_line;
  std::optional<std::string> from_json;

  std::optional<std::uint32_t> nodes;
  std::optional<pb::Need> cpus;
  std::vector<pb::Need> resources;
  std::optional<Amount> weight;
  std::optional<Duration> time_request;
  std::optional<pb::TaskSpec::Pin> pin;

  TermFlags terms;
  PolicyFlags policy;
  std::optional<std::int32_t> priority;
  std::optional<Duration> time_limit;
  std::optional<CrashLimit> crash_limit;
  std::vector<pb::Variable> env;
  std::optional<std::string> cwd;
  bool task_dir = false;
  bool exports_env = false;
  bool expands_args = false;

  std::optional<pb::Sink> out;
  std::optional<pb::Sink> err;
  std::optional<std::string> log;
  std::optional<std::string> stream;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

}  // namespace towline::app
