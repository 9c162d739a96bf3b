#include "core/exec/command.hpp"

#include <algorithm>
#include <array>

#include "core/exec/nodes.hpp"
#include "core/worker/environment.hpp"

namespace towline::core {
namespace {

std::string_view name_of(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

bool is_of_the_node(std::string_view name) {
  constexpr std::array<std::string_view, 7> kNames{
      "HOSTNAME",           "HQ",           "TOWLINE",          "HQ_ACCESS_KEY",
      "TOWLINE_ACCESS_KEY", "HQ_NODE_RANK", "TOWLINE_NODE_RANK"};
  return describes_the_machine(name) || name.starts_with("SLURMD_") ||
         std::ranges::count(kNames, name) > 0;
}

// Only where the whole name of the directory stands: "/t1-0-1" is not in "/t1-0-10".
void move_paths(std::string& text, const std::string& from, const std::string& to) {
  for (std::size_t at = text.find(from); !from.empty() && at != std::string::npos;) {
    const std::size_t end = at + from.size();
    const bool is_whole = end == text.size() || text[end] == '/' || text[end] == ':';
    if (is_whole) text.replace(at, from.size(), to);
    at = text.find(from, is_whole ? at + to.size() : end);
  }
}

// Two daemons of Open MPI on one machine would give their files the same names.
void keep_apart(Command& command, const std::string& task_dir) {
  for (const std::string_view name :
       {"OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"}) {
    if (std::ranges::count(command.env(), name, name_of) > 0) continue;
    command.add_env(fmt::format("{}={}", name, task_dir));
  }
}

}  // namespace

Result<ExecCall> parse_exec_call(std::span<const std::string> words) {
  const std::size_t first = words.size() > 1 && words[1] == "--" ? 2 : 1;
  if (words.size() <= first) return fail("the command is missing: task exec HOST -- COMMAND");
  if (words.size() == first + 1) return ExecCall{words[0], {"/bin/sh", "-c", words[first]}};
  const auto args = words.subspan(first);
  return ExecCall{words[0], {args.begin(), args.end()}};
}

Result<ExecCall> parse_rsh_call(std::span<const std::string> words) {
  constexpr std::string_view kTakeValues = "bceFiJlmop";
  while (!words.empty() && words.front().starts_with('-')) {
    const bool has_value = words.front().size() == 2 && kTakeValues.contains(words.front()[1]);
    words = words.subspan(std::min<std::size_t>(has_value ? 2 : 1, words.size()));
  }
  if (words.size() < 2) return fail("it takes a host and a command, and gives no login shell");
  std::string line = words[1];
  for (const std::string& word : words.subspan(2)) line.append(" ").append(word);
  return ExecCall{words[0], {"/bin/sh", "-c", std::move(line)}};
}

Command localize(Command command, const pb::NodeFile& file, const std::string& task_dir,
                 char* const* agents) {
  const std::string& from = command.task_dir();
  for (std::string& arg : *command.mutable_args()) move_paths(arg, from, task_dir);
  move_paths(*command.mutable_cwd(), from, task_dir);

  google::protobuf::RepeatedPtrField<std::string> callers;
  callers.Swap(command.mutable_env());
  for (std::string& variable : callers) {
    move_paths(variable, from, task_dir);
    if (!is_of_the_node(name_of(variable))) command.add_env(std::move(variable));
  }
  for (; *agents != nullptr; ++agents) {
    if (is_of_the_node(name_of(*agents))) command.add_env(*agents);
  }
  const auto own = static_cast<int>(file.own());
  if (own < file.nodes_size() && file.nodes(own).shares_machine()) keep_apart(command, task_dir);
  return command;
}

}  // namespace towline::core
