#include "core/slurm/nodes.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

using Version = std::array<std::uint32_t, 3>;
using Names = std::vector<std::string>;

constexpr std::string_view kHostLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

std::string one_instance(std::string_view value) {
  const bool is_one =
      value.starts_with("i-") && value.find_first_of(", ") == std::string_view::npos;
  return is_one ? std::string{value} : "";
}

void read_pair(std::string_view key, std::string_view value, const std::string& name,
               Binding binding, SlurmNode& node) {
  if (key == "NodeAddr" && value != name && value != "(null)") node.address = value;
  if (key == "InstanceId" && binding != Binding::through_extra) node.instance = one_instance(value);
  if (key != "State") return;
  for (const std::string_view flag : split(value, '+')) node.state.emplace(flag);
}

// "01-03" or "7", after each of the names so far.
Result<> append_range(const Names& stems, std::string_view range, Names& names) {
  const auto ends = split(range, '-');
  const auto first = parse_uint(ends.front());
  const auto last = parse_uint(ends.back());
  if (ends.size() > 2 || !first || !last || *last < *first) {
    return fail("'{}' is no range of numbers, such as 1-4", printable(range));
  }
  if (names.size() + (stems.size() * (std::uint64_t{*last} - *first + 1)) > limits::kNodes) {
    return fail("it has more than {} nodes, which is the limit", limits::kNodes);
  }
  for (const std::string& stem : stems) {
    for (std::uint64_t number = *first; number <= *last; ++number) {
      names.push_back(fmt::format("{}{:0{}}", stem, number, ends.front().size()));
    }
  }
  return {};
}

// Takes one pattern, and the comma after it, off the list.
Result<Names> expand_pattern(std::string_view& list) {
  Names names{""};
  while (!list.empty() && list.front() != ',') {
    if (names.front().size() > limits::kQueueNameBytes) return fail("a node's name is too long");
    if (kHostLetters.contains(list.front())) {
      for (std::string& name : names) name += list.front();
      list.remove_prefix(1);
      continue;
    }
    const std::size_t close = list.find(']');
    if (list.front() != '[' || close == std::string_view::npos || close > limits::kMiB) {
      return fail("a list of nodes looks like c[1-4],gpu1, and cannot go on with '{}'",
                  printable(head(list, 20)));
    }
    Names longer;
    for (const std::string_view range : split(list.substr(1, close - 1), ',')) {
      if (range.size() > limits::kQueueNameBytes) return fail("a node's name is too long");
      TRY(append_range(names, range, longer));
    }
    names = std::move(longer);
    list.remove_prefix(close + 1);
  }
  if (!list.empty()) list.remove_prefix(1);
  if (names.front().empty()) return fail("a node's name is missing before a comma");
  return names;
}

}  // namespace

Result<Binding> binding_of(std::string_view version) {
  const std::string_view said = trim(version);
  const auto parts = split(split(said.substr(said.rfind(' ') + 1), '-').front(), '.');
  Version numbers{};
  for (std::size_t each = 0; each < numbers.size(); ++each) {
    const auto number = each < parts.size() ? parse_uint(parts[each]) : std::nullopt;
    if (!number) return fail("scontrol gives its version as '{}'", printable(head(said, 100)));
    numbers.at(each) = *number;
  }
  if (numbers >= Version{25, 11, 6}) return Binding::in_batches;
  return numbers >= Version{23, 11, 0} ? Binding::singly : Binding::through_extra;
}

SlurmNodes parse_nodes(std::string_view output, Binding binding) {
  constexpr std::string_view kStart = "NodeName=";
  SlurmNodes nodes;
  auto node = nodes.end();
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with(kStart)) {
      node = nodes.try_emplace(std::string{split(trim(line.substr(kStart.size())), ' ')[0]}).first;
    }
    if (node == nodes.end()) continue;
    // These own their line, and can hold anything.
    const std::string_view text = trim(line);
    const std::string_view key = text.substr(0, text.find('='));
    const std::string_view rest = text.substr(std::min(key.size() + 1, text.size()));
    if (key == "Reason") node->second.reason = rest;
    if (key == "Extra" && binding == Binding::through_extra) {
      node->second.instance = one_instance(rest);
    }
    if (key == "Reason" || key == "Extra" || key == "Comment" || key == "OS") continue;
    for (const std::string_view word : split(text, ' ')) {
      const std::size_t equals = word.find('=');
      if (equals == std::string_view::npos) continue;
      read_pair(word.substr(0, equals), word.substr(equals + 1), node->first, binding,
                node->second);
    }
  }
  // Output that was cut short must not make a node look as if it were up.
  std::erase_if(nodes, [](const auto& entry) { return entry.second.state.empty(); });
  return nodes;
}

Result<std::vector<std::string>> expand_hostlist(std::string_view list) {
  Names all;
  for (list = trim(list); !list.empty();) {
    std::ranges::move(TRY(expand_pattern(list)), std::back_inserter(all));
    if (all.size() > limits::kNodes) {
      return fail("it has more than {} nodes, which is the limit", limits::kNodes);
    }
  }
  return all;
}

}  // namespace towline::core
