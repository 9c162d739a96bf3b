// Puts the planner before idle workers and waiting jobs, and times it.
//
// Reads lines of "worker CPUS MEM GPUS", "job TASKS WEIGHT CPUS MEM GPUS" and "plan". For each
// "plan" it prints the seconds, and JOB WORKER TASKS for each placement, all on one line.
#include <fmt/format.h>

#include <iostream>

#include "core/model/resources.hpp"
#include "core/schedule/planner.hpp"
#include "io/system.hpp"

namespace towline::core {
namespace {

std::vector<pb::Need> read_amounts() {
  std::vector<pb::Need> amounts;
  for (const char* name : {"cpus", "mem", "gpus"}) {
    Amount amount = 0;
    std::cin >> amount;
    if (amount > 0) amounts.push_back(make_need(name, amount * kUnit));
  }
  return amounts;
}

pb::Fact read_worker(const State& state) {
  pb::Fact fact;
  fact.mutable_joined()->set_worker(raw(state.last_worker()) + 1);
  pb::Hardware& hardware = *fact.mutable_joined()->mutable_config()->mutable_hardware();
  for (const pb::Need& amount : read_amounts()) {
    pb::Resource& resource = *hardware.add_resources();
    resource.set_name(amount.resource());
    resource.set_kind(pb::Resource::SUM);
    resource.set_size(amount.amount());
  }
  return fact;
}

pb::Fact read_job(const State& state) {
  std::uint32_t tasks = 0;
  Amount weight = 0;
  std::cin >> tasks >> weight;
  pb::Variant variant = make_variant(read_amounts());
  variant.set_weight(weight * kUnit);

  pb::Fact fact;
  fact.mutable_submitted()->set_job(raw(state.last_job()) + 1);
  pb::JobSpec& spec = *fact.mutable_submitted()->mutable_spec();
  spec.add_ids()->set_last(tasks - 1);
  spec.mutable_ids(0)->set_step(1);
  spec.mutable_task()->add_args("true");
  set_variants(*spec.mutable_task(), {variant});
  return fact;
}

void plan(State& state) {
  std::string placed;
  const Instant start = io::instant();
  Planner planner{state};
  for (const auto& [id, worker] : state.workers()) {
    planner.add(id, {});
    planner.set_open(id, true);
  }
  Duration took = io::instant() - start;
  while (is_due(planner.next_deadline(), start)) {
    const Instant before = io::instant();
    const Planner::Step step = planner.plan(start);
    took += io::instant() - before;
    for (const Placement& each : step.placements) {
      placed += fmt::format(" {} {} {}", raw(each.lot.job), raw(each.worker), each.tasks);
      state.apply(assignment_of(each, state));
    }
  }
  std::cout << to_seconds(took) << placed << '\n' << std::flush;
}

}  // namespace
}  // namespace towline::core

int main() {
  using namespace towline::core;
  State state;
  for (std::string word; std::cin >> word;) {
    if (word == "plan") {
      plan(state);
      state = {};
    } else {
      state.apply(word == "worker" ? read_worker(state) : read_job(state));
    }
  }
}
