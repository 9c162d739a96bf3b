// What `task exec` runs: from the caller's words to the command as it is on the other node.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "exec.pb.h"

namespace towline::core {

using Command = pb::ToAgent::Command;

// As ssh has it, so that callers can tell a failure to run the command from most of its own.
inline constexpr int kExecFailed = 255;

struct ExecCall {
  std::string host;
  std::vector<std::string> args;
};

// HOST [--] PROGRAM ARGS... A single word is a line for the shell.
Result<ExecCall> parse_exec_call(std::span<const std::string> words);

// [OPTIONS] HOST WORDS..., as for ssh: the options mean nothing, and the words are joined for the
// shell.
Result<ExecCall> parse_rsh_call(std::span<const std::string> words);

// The caller's command, with what describes a machine taken from the agent's environment, and with
// paths into the task's directory leading to the agent's.
Command localize(Command command, const pb::NodeFile& file, const std::string& task_dir,
                 char* const* agents);

}  // namespace towline::core
