#include "core/model/submit.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/policy.hpp"
#include "core/model/spec.hpp"

namespace towline::core {
namespace {

Lot lot_for(const pb::TaskSpec& task, bool is_plain, Shapes& shapes) {
  return {shapes.of(task, is_plain), task.priority(), task.crash_limit(), task.never_restart()};
}

Result<> check_task(const pb::GraphTask& task, std::uint32_t graph_size, pb::TaskSpec& spec) {
  const auto is_outside = [&](std::uint32_t dep) { return dep >= graph_size; };
  if (!spec.ParseFromString(task.spec()) || std::ranges::any_of(task.deps(), is_outside)) {
    return fail("task {} is malformed", task.id());
  }
  const Result<> valid = validate(spec);
  return valid ? valid : fail("task {}: {}", task.id(), valid.error().message);
}

}  // namespace

Result<> Submit::check(const pb::Part& part) const {
  const bool is_graph = part.graph_size() > 0;
  const bool is_whole = is_graph ? !part.tasks().empty() : part.entries().ends_with('\0');
  const bool continues = parts_ == 0 || part.graph_size() == (graph_ ? graph_->size : 0);
  if (part.token() == 0 || part.number() != parts_ || !is_whole || !continues) {
    return fail("the server has not got the submit's earlier parts; submit it again");
  }
  if (!is_graph) {
    if (blobs_.bytes() + part.entries().size() <= 2 * limits::kEntryFileBytes) return {};
    return fail("the entries are over the limit of {} MiB", limits::kEntryFileBytes / limits::kMiB);
  }
  if (part.graph_size() > limits::kTasksPerGraph) {
    return fail("{} tasks are over the limit of {} in one graph", part.graph_size(),
                limits::kTasksPerGraph);
  }
  std::uint64_t edges = graph_ ? graph_->dependencies.edges() : 0;
  std::uint64_t least_id = ids_.empty() ? 0 : std::uint64_t{ids_.ranges().back().last} + 1;
  pb::TaskSpec spec;
  for (const pb::GraphTask& task : part.tasks()) {
    if (task.id() < least_id) return fail("task {} is out of order", task.id());
    TRY(check_task(task, part.graph_size(), spec));
    least_id = std::uint64_t{task.id()} + 1;
    edges += task.deps().size();
  }
  if (edges <= limits::kDepsPerGraph) return {};
  return fail("a graph may have at most {} dependencies", limits::kDepsPerGraph);
}

Result<IdSet> Submit::check(const pb::JobSpec& spec) const {
  IdSet ids = TRY(validate(spec));
  const bool is_filled = graph_ ? graph_->size == ids_.size() : blobs_.size() == ids.size();
  const bool fits_parts = spec.is_graph() == (graph_ != nullptr) && !spec.has_entries();
  if (spec.parts() != parts_ || (parts_ > 0 && !(is_filled && fits_parts))) {
    return fail("the server has not got all the submit's parts; submit it again");
  }
  return ids;
}

void Submit::add(pb::Part part, Shapes& shapes) {
  ++parts_;
  if (part.graph_size() == 0) return add_entries(std::move(*part.mutable_entries()));
  if (!graph_) graph_ = std::make_unique<Graph>(Graph{part.graph_size()});
  std::string specs;
  std::vector<std::uint32_t> ends;
  pb::TaskSpec spec;
  for (const pb::GraphTask& task : part.tasks()) {
    std::ignore = spec.ParseFromString(task.spec());
    add_task(task, lot_for(spec, false, shapes));  // What it will inherit is not known yet.
    ends.push_back(static_cast<std::uint32_t>(specs.append(task.spec()).size()));
  }
  blobs_.add(std::move(specs), std::move(ends));
}

void Submit::add_entries(std::string entries) {
  std::vector<std::uint32_t> ends;
  for (std::size_t end = entries.find('\0'); end != std::string::npos;
       end = entries.find('\0', end + 1)) {
    ends.push_back(static_cast<std::uint32_t>(end + 1));
  }
  blobs_.add(std::move(entries), std::move(ends));
}

void Submit::add_task(const pb::GraphTask& task, Lot lot) {
  const auto [number, is_new] = graph_->lot_numbers.try_emplace(
      {lot.shape->id, lot.priority, lot.crash_limit, lot.never_restart},
      static_cast<std::uint32_t>(lots.size()));
  lot.sample = static_cast<std::uint32_t>(ids_.size());
  if (is_new) lots.push_back(std::move(lot));
  if (task.deps().empty()) {
    lots[number->second].ready.insert(static_cast<std::uint32_t>(ids_.size()));
  }
  graph_->lots.push_back(number->second);
  graph_->dependencies.add({task.deps().data(), task.deps().data() + task.deps_size()});
  ids_.append(task.id());
}

void Submit::complete(pb::JobSpec spec, IdSet ids, WallTime time, Shapes& shapes) {
  spec_ = std::move(spec);
  time_ = time;
  if (spec_.has_entries()) add_entries(std::exchange(*spec_.mutable_entries(), {}));
  if (!spec_.is_graph()) {
    ids_ = std::move(ids);
    lots.push_back(lot_for(spec_.task(), is_plain(spec_.task()), shapes));
    lots.back().ready = RunSet{static_cast<std::uint32_t>(ids_.size())};
    input_.swap(*spec_.mutable_task()->mutable_input());
  }
  tasks = TaskTable{static_cast<std::uint32_t>(ids_.size())};
}

pb::Part Submit::part(std::uint32_t number, Token token) const {
  const Blobs::Block& block = blobs_.blocks().at(number);
  pb::Part part;
  part.set_token(raw(token));
  part.set_number(number);
  if (!graph_) {
    part.set_entries(block.bytes);
    return part;
  }
  part.set_graph_size(graph_->size);
  for (std::uint32_t position = block.first; position < block.first + block.ends.size();
       ++position) {
    pb::GraphTask& task = *part.add_tasks();
    task.set_id(ids_.at(position));
    task.set_spec(std::string{own_spec_at(position)});
    for (const std::uint32_t dep : graph_->dependencies.deps_of(position)) task.add_deps(dep);
  }
  return part;
}

pb::JobSpec Submit::whole_spec() const {
  pb::JobSpec spec = spec_;
  if (spec.has_entries()) spec.set_entries(blobs_.blocks().front().bytes);
  if (!spec.is_graph()) spec.mutable_task()->set_input(input_);
  return spec;
}

std::uint64_t Submit::bytes() const {
  const std::uint64_t links = graph_ ? (8 * ids_.size()) + (3 * graph_->dependencies.edges()) : 0;
  return spec_.ByteSizeLong() + input_.size() + blobs_.bytes() + links;
}

std::optional<std::string_view> Submit::entry_at(std::uint32_t position) const {
  if (graph_ || position >= blobs_.size()) return std::nullopt;
  const std::string_view entry = blobs_.at(position);
  return entry.substr(0, entry.size() - 1);
}

pb::TaskSpec Submit::task_at(std::uint32_t position, std::size_t edits) const {
  pb::TaskSpec task;
  if (graph_) {
    const std::string_view bytes = own_spec_at(position);
    std::ignore = task.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    task = inherit(std::move(task), spec_.task());
  } else {
    task = spec_.task();
  }
  for (std::size_t at = 0; at < std::min(edits, edits_.size()); ++at) apply_edit(edits_[at], task);
  return task;
}

std::uint32_t Submit::lot_at(std::uint32_t position) const {
  const std::uint32_t* moved = find_in(moved_, position);
  return moved != nullptr ? *moved : first_lot_at(position);
}

std::shared_ptr<const Shape> Submit::shape_of(const pb::TaskSpec& task, Shapes& shapes, ShapeId kin,
                                              WorkerId shuns) const {
  return shapes.of(task, !graph_ && input_.empty() && is_plain(task), kin, shuns);
}

void Submit::edit(const pb::Edit& edit, Shapes& shapes) {
  edits_.push_back(edit);
  for (std::uint32_t number = 0; number < lots.size() - offshoots_.size(); ++number) {
    reshape({number}, lots[number], shapes);
  }
  for (const auto& [offshoot, number] : offshoots_) reshape(offshoot, lots[number], shapes);
}

void Submit::move(std::uint32_t position, std::uint32_t memory_steps, WorkerId shuns,
                  Shapes& shapes) {
  moved_.erase(position);
  if (memory_steps == 0 && shuns == WorkerId{}) return;
  const Offshoot offshoot{first_lot_at(position), memory_steps, shuns};
  const auto [known, is_new] =
      offshoots_.try_emplace(offshoot, static_cast<std::uint32_t>(lots.size()));
  moved_[position] = known->second;
  if (!is_new) return;
  const Lot& first = lots[offshoot.lot];
  lots.push_back({.crash_limit = first.crash_limit,
                  .never_restart = first.never_restart,
                  .sample = first.sample});
  reshape(offshoot, lots.back(), shapes);
}

void Submit::reshape(const Offshoot& offshoot, Lot& lot, Shapes& shapes) const {
  pb::TaskSpec task = task_at(lot.sample);
  grow_memory(task, offshoot.memory_steps);
  const Lot& first = lots[offshoot.lot];
  lot.shape = shape_of(task, shapes, &lot == &first ? ShapeId{} : first.shape->id, offshoot.shuns);
  lot.priority = task.priority();
}

}  // namespace towline::core
