#include "core/client/graph.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace towline::core {

Result<> Graph::add(const pb::TaskSpec& spec, const Links& links) {
  if (tasks_.size() == limits::kTasksPerGraph) {
    return fail("a graph may have at most {} tasks", limits::kTasksPerGraph);
  }
  Task& task = tasks_.emplace_back(Task{.id = links.id.value_or(0),
                                        .has_id = links.id.has_value(),
                                        .spec_at = specs_.size(),
                                        .deps_at = deps_.size(),
                                        .origin = links.origin});
  has_terms_ = has_terms_ || spec.has_terms();
  has_policy_ = has_policy_ || spec.has_policy();
  std::ignore = spec.AppendToString(&specs_);
  task.spec_bytes = static_cast<std::uint32_t>(specs_.size() - task.spec_at);

  const auto first = deps_.insert(deps_.end(), links.deps.begin(), links.deps.end());
  std::sort(first, deps_.end());
  deps_.erase(std::unique(first, deps_.end()), deps_.end());
  task.deps = static_cast<std::uint32_t>(deps_.size() - task.deps_at);
  return {};
}

std::expected<void, Graph::Fault> Graph::link() {
  TRY(number_and_sort());
  TRY(resolve_deps());
  return refuse_cycles();
}

std::expected<void, Graph::Fault> Graph::number_and_sort() {
  std::uint32_t highest = 0;
  for (const Task& task : tasks_) highest = std::max(highest, task.id);
  for (Task& task : tasks_) {
    if (task.has_id) continue;
    if (highest == UINT32_MAX) {
      return std::unexpected(Fault{task.origin, "no id is left for this task; give it one"});
    }
    task.id = ++highest;
  }
  std::ranges::sort(tasks_, {}, [](const Task& task) { return std::pair{task.id, task.origin}; });
  const auto first = std::ranges::adjacent_find(tasks_, {}, &Task::id);
  if (first == tasks_.end()) return {};
  return std::unexpected(
      Fault{std::next(first)->origin, fmt::format("an earlier task has the id {} too", first->id)});
}

std::expected<void, Graph::Fault> Graph::resolve_deps() {
  for (const Task& task : tasks_) {
    for (std::uint32_t& dep : std::span{deps_}.subspan(task.deps_at, task.deps)) {
      const auto found = std::ranges::lower_bound(tasks_, dep, {}, &Task::id);
      if (found == tasks_.end() || found->id != dep) {
        return std::unexpected(Fault{
            task.origin,
            fmt::format("task {} depends on {}, which is not among these tasks", task.id, dep)});
      }
      dep = static_cast<std::uint32_t>(found - tasks_.begin());
    }
  }
  return {};
}

// Depth first, with a stack of its own, since a chain can be millions long.
std::expected<void, Graph::Fault> Graph::refuse_cycles() const {
  std::vector<std::uint32_t> followed(tasks_.size());  // How many of each task's dependencies.
  std::vector<bool> is_on_path(tasks_.size());
  std::vector<std::uint32_t> path;
  const auto enter = [&](std::uint32_t position) {
    path.push_back(position);
    is_on_path[position] = true;
  };
  for (std::uint32_t root = 0; root < tasks_.size(); ++root) {
    for (enter(root); !path.empty();) {
      const std::uint32_t here = path.back();
      if (followed[here] == tasks_[here].deps) {
        is_on_path[here] = false;
        path.pop_back();
        continue;
      }
      const std::uint32_t next = deps_[tasks_[here].deps_at + followed[here]++];
      if (is_on_path[next]) {
        return std::unexpected(describe_cycle({std::ranges::find(path, next), path.end()}));
      }
      enter(next);
    }
  }
  return {};
}

Graph::Fault Graph::describe_cycle(std::span<const std::uint32_t> positions) const {
  constexpr std::size_t kNamed = 10;
  std::string chain;
  for (const std::uint32_t position : positions.first(std::min(positions.size(), kNamed))) {
    chain += fmt::format("{} -> ", tasks_[position].id);
  }
  const Task& first = tasks_[positions.front()];
  return {first.origin, fmt::format("the dependencies form a cycle: {}{}{}", chain,
                                    positions.size() > kNamed ? "... -> " : "", first.id)};
}

Result<> Graph::for_each_part(const std::function<Result<>(pb::Part)>& visit) const {
  for (auto task = tasks_.begin(); task != tasks_.end();) {
    pb::Part part;
    part.set_graph_size(static_cast<std::uint32_t>(tasks_.size()));
    for (std::size_t bytes = 0; task != tasks_.end() && bytes < limits::kPartBytes &&
                                std::cmp_less(part.tasks_size(), limits::kPartTasks);
         ++task) {
      pb::GraphTask& sent = *part.add_tasks();
      const auto deps = std::span{deps_}.subspan(task->deps_at, task->deps);
      sent.set_id(task->id);
      sent.mutable_deps()->Add(deps.begin(), deps.end());
      sent.set_spec(specs_.substr(task->spec_at, task->spec_bytes));
      bytes += task->spec_bytes + deps.size_bytes();
    }
    TRY(visit(std::move(part)));
  }
  return {};
}

}  // namespace towline::core
