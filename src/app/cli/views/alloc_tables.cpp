#include "app/cli/views/alloc_tables.hpp"

#include <fmt/ranges.h>

#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "app/cli/views/worker_wording.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/cloud/recipe.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kMostRemarks = 5;

Text state_cell(const pb::Allocation& allocation) {
  const std::string& name = pb::Allocation::State_Name(allocation.state());
  switch (allocation.state()) {
    case pb::Allocation::RUNNING:
      return {name, Color::yellow};
    case pb::Allocation::FINISHED:
      return {name, Color::green};
    case pb::Allocation::FAILED:
      return {name, Color::red};
    default:
      return {name, Color::cyan};
  }
}

void print_remarks(View::Allocations allocations, Console& console) {
  std::map<std::uint32_t, const pb::Allocation*> failed;
  for (const pb::Allocation& each : allocations) {
    if (each.state() != pb::Allocation::FAILED || each.remark().empty()) continue;
    failed[each.number()] = &each;
    if (failed.size() > kMostRemarks) failed.erase(failed.begin());
  }
  for (const auto& [number, allocation] : failed) {
    console.line(fmt::format("Allocation {} failed ({}).", allocation->id(), allocation->remark()));
  }
}

std::string arguments_of(const pb::QueueSpec& spec) {
  if (!spec.has_recipe()) return fmt::format("{}", fmt::join(spec.manager_args(), ","));
  const pb::Recipe& recipe = spec.recipe();
  std::vector<std::string> words{recipe.region(), recipe.image() + recipe.launch_template()};
  words.insert(words.end(), recipe.instance_types().begin(), recipe.instance_types().end());
  if (recipe.is_spot()) words.emplace_back("spot");
  return fmt::format("{}", fmt::join(words, ","));
}

void print_batch_jobs(View::Allocations allocations, Console& console) {
  Table table{{">ID", "State", "Working directory", "Worker count", "Queue time", "Start time",
               "Finish time"}};
  for (const pb::Allocation& each : allocations) {
    table.add({each.id(), state_cell(each), each.directory(), std::to_string(each.nodes()),
               cells::local_date(each.queued_at()), cells::local_date(each.started_at()),
               cells::local_date(each.ended_at())});
  }
  table.print(console);
  print_remarks(allocations, console);
}

std::string remark_on(const pb::Allocation& instance) {
  return instance.is_unwanted() ? instance.remark() : instance.instance().event();
}

std::string usage_of(const pb::QueueInfo& queue) {
  return fmt::format("It has {} now, and has used {:.2f} instance-hours.",
                     counted(queue.instances(), "instance"), queue.instance_hours());
}

void print_instances(const pb::QueueInfo& queue, View::Allocations instances, Console& console) {
  Table table{
      {">ID", "State", "In EC2", "Type", "Address", "Launch time", "Finish time", "Remark"}};
  for (const pb::Allocation& each : instances) {
    const pb::Instance& instance = each.instance();
    table.add({each.id(), state_cell(each), core::phase_of(each), instance.market().instance_type(),
               instance.address(), cells::local_date(each.queued_at()),
               cells::local_date(each.ended_at()), remark_on(each)});
  }
  table.print(console);
  console.line(usage_of(queue));
}

void print_troubles(const pb::QueueInfo& queue, Console& console) {
  if (!queue.last_error().empty()) {
    const std::string when = cells::local_date(queue.last_error_at());
    console.line(
        fmt::format("Last error{}{}: {}", when.empty() ? "" : ", at ", when, queue.last_error()));
  }
  if (queue.next_try_at() != 0) console.line("Next try: " + cells::local_date(queue.next_try_at()));
}

}  // namespace

void print_queue_list(View::Queues queues, Console& console) {
  Table table{{">ID", "State", "Backlog size", "Max workers per alloc", "Max worker count",
               "Timelimit", "Manager", "Worker resources", "Name", "Args"}};
  for (const pb::QueueInfo& info : queues) {
    const pb::Queue& queue = info.queue();
    const pb::QueueLimits& limits = queue.spec().limits();
    table.add({std::to_string(queue.id()),
               queue.is_paused() ? Text{"PAUSED", Color::magenta} : Text{"ACTIVE", Color::green},
               std::to_string(limits.backlog()), std::to_string(limits.max_workers_per_alloc()),
               std::to_string(limits.max_worker_count()),
               format_duration(Duration{limits.walltime()}),
               pb::WorkerConfig::Manager_Name(queue.spec().manager()),
               queue.has_seen() ? hardware_in_a_line(queue.seen()) : "<unknown>",
               queue.spec().name(), arguments_of(queue.spec())});
  }
  table.print(console);
  for (const pb::QueueInfo& info : queues) {
    if (info.is_in_trouble()) {
      console.line(fmt::format("Queue {} {}.", info.queue().id(), info.status()));
    }
  }
}

void print_queue_info(const pb::QueueInfo& queue, View::Allocations allocations, Console& console) {
  if (queue.queue().spec().has_recipe()) {
    print_instances(queue, allocations, console);
  } else {
    print_batch_jobs(allocations, console);
  }
  console.line(fmt::format("Queue {} {}.", queue.queue().id(), queue.status()));
  print_troubles(queue, console);
}

void print_node_groups(const pb::FleetReply& status, Console& console) {
  Table table{{"Group", "Node", "Instance", "State", "In EC2", "Type", "Address", "Remark"}};
  for (const pb::QueueInfo& group : status.queues()) {
    for (const pb::Allocation& each : status.allocations()) {
      if (each.queue() != group.queue().id()) continue;
      const pb::Instance& instance = each.instance();
      table.add({group.queue().spec().name(), instance.node(), each.id(), state_cell(each),
                 core::phase_of(each), instance.market().instance_type(), instance.address(),
                 remark_on(each)});
    }
  }
  table.print(console);
  for (const pb::QueueInfo& group : status.queues()) {
    console.line(fmt::format("Group {} {}. {}", group.queue().spec().name(), group.status(),
                             usage_of(group)));
    print_troubles(group, console);
  }
}

}  // namespace towline::app
