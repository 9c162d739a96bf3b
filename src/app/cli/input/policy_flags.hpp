// The settings for a task's bad days, which flags, directives and job files share.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "app/cli/syntax.hpp"
#include "model.pb.h"

namespace towline::app {

class PolicyFlags {
 public:
  void declare(Syntax& syntax);
  // In a job file, `--retry-on` is the key `retry_on`.
  static bool has_key(std::string_view key);
  Result<> set_key(std::string_view key, std::string_view text);

  // Takes from the script what the command line left open.
  void fall_back_on(const PolicyFlags& script);
  // After its requests are set. It leaves a task without a policy as it is.
  void apply_to(pb::TaskSpec& task) const;

 private:
  std::map<std::string_view, pb::Policy> by_flag_;
};

}  // namespace towline::app
