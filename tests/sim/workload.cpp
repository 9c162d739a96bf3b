#include "sim/workload.hpp"

#include "core/model/resources.hpp"
#include "sim/cluster.hpp"
#include "sim/task_files.hpp"

namespace towline::sim {
namespace {

constexpr std::uint32_t kMostCpus = 4;
constexpr std::uint32_t kMostGpus = 2;
constexpr Amount kMostMemory = 100 * kUnit;
constexpr std::uint32_t kTasksPerPart = 5;

std::uint32_t up_to(Random& random, std::uint32_t most) {
  return 1 + static_cast<std::uint32_t>(random.below(most));
}

void add_groups(pb::Hardware& hardware, const std::string& name, std::uint32_t units,
                std::uint32_t per_group) {
  if (units == 0) return;
  pb::Resource& resource = *hardware.add_resources();
  resource.set_name(name);
  resource.set_kind(units > per_group ? pb::Resource::GROUPS : pb::Resource::LIST);
  for (std::uint32_t unit = 0; unit < units; ++unit) {
    if (unit % per_group == 0) resource.add_groups();
    resource.mutable_groups()->rbegin()->add_labels(std::to_string(unit));
  }
}

pb::WorkerConfig worker_with(std::uint32_t cpus, std::uint32_t gpus, Amount memory) {
  pb::Hardware hardware;
  add_groups(hardware, "cpus", cpus, 2);
  add_groups(hardware, "gpus", gpus, kMostGpus);
  pb::Resource& sum = *hardware.add_resources();
  sum.set_name("mem");
  sum.set_kind(pb::Resource::SUM);
  sum.set_size(memory);
  pb::WorkerConfig config = worker_config(cpus);
  core::set_hardware(config, hardware);
  return config;
}

pb::Variant random_variant(Random& random) {
  using pb::Need;
  const auto policy = any_of(random, {Need::COMPACT, Need::COMPACT, Need::SCATTER,
                                      Need::STRICT_COMPACT, Need::TIGHT, Need::ALL});
  const auto cpus = any_of<Amount>(random, {kUnit, kUnit, 2 * kUnit, kUnit / 2, 4 * kUnit});
  std::vector needs{core::make_need("cpus", policy == pb::Need::ALL ? 0 : cpus, policy)};
  if (random.one_in(6)) needs.clear();
  if (needs.empty() || random.one_in(3)) {
    needs.push_back(core::make_need("gpus", any_of<Amount>(random, {kUnit, 6000, 2500, 15'000})));
  }
  if (random.one_in(3)) needs.push_back(core::make_need("mem", 1 + random.below(kMostMemory)));
  pb::Variant variant = core::make_variant(needs);
  if (random.one_in(6)) variant.set_min_time(random.between(0s, 10s).count());
  if (random.one_in(6)) variant.set_weight(3 * kUnit);
  return variant;
}

pb::TaskSpec random_task(Random& random, Duration longest) {
  pb::TaskSpec task;
  task.set_cpus(any_of<std::uint32_t>(random, {1, 1, 1, 2, kMostCpus, 0}));
  if (random.one_in(8)) {
    pb::Variant whole = core::make_variant({});
    whole.set_nodes(up_to(random, 2));
    core::set_variants(task, {whole});
  } else if (random.one_in(2)) {
    core::Variants variants{random_variant(random)};
    if (random.one_in(3)) variants.push_back(random_variant(random));
    core::set_variants(task, variants);
  }
  task.set_priority(any_of(random, {0, 0, -1, 1}));
  task.set_crash_limit(any_of<std::uint32_t>(random, {0, 1, 5}));
  task.set_never_restart(random.one_in(10));
  if (random.one_in(6)) task.set_time_limit((longest / 10).count());
  set_program(task, longest, random.one_in(5) ? 3 : 0);
  return task;
}

// Tasks depend on those before them or on those after, so that parts refer both ways.
std::vector<pb::Part> random_graph(Random& random, std::uint32_t size, std::uint32_t first_id,
                                   Duration longest) {
  const std::vector kinds{random_task(random, longest), random_task(random, longest),
                          random_task(random, longest)};
  const bool is_reversed = random.one_in(2);
  std::vector<pb::Part> parts((size + kTasksPerPart - 1) / kTasksPerPart);
  for (std::uint32_t position = 0; position < size; ++position) {
    parts[position / kTasksPerPart].set_graph_size(size);
    pb::GraphTask& task = *parts[position / kTasksPerPart].add_tasks();
    task.set_id(first_id + (2 * position));
    task.set_spec(kinds[random.below(kinds.size())].SerializeAsString());
    const std::uint32_t earlier = is_reversed ? size - 1 - position : position;
    for (std::uint64_t deps = earlier > 0 ? random.below(3) : 0; deps > 0; --deps) {
      const std::uint32_t distance = up_to(random, earlier);
      task.add_deps(is_reversed ? position + distance : position - distance);
    }
  }
  return parts;
}

// A graph's ids are above those of all earlier submits.
Submission random_submission(Random& random, std::uint32_t number) {
  const auto longest = any_of<Duration>(random, {2ms, 100ms, 2s, 60s});
  const bool is_for_sprints = longest < 1s && random.one_in(6);
  const std::uint32_t size = is_for_sprints ? 400 : up_to(random, longest > 1s ? 12 : 80);
  // With no task too slow for a lap, sprints last until a fault meets them.
  if (is_for_sprints) return {array_job(size, random.one_in(2) ? longest : 19ms)};
  Submission submission{array_job(size, longest)};
  *submission.spec.mutable_task() = random_task(random, longest);
  if (random.one_in(3)) {
    submission.spec.set_is_graph(true);
    submission.parts = random_graph(random, size, 1000 * number, longest);
  } else if (random.one_in(6)) {
    submission.parts.resize(2);
    submission.parts[0].set_entries(std::string(size, '\0'));
    submission.parts[1].set_entries(std::string{"last\0", 5});
    submission.spec.mutable_ids(0)->set_last(size);
  }
  if (random.one_in(6)) {
    submission.spec.mutable_task()->mutable_out()->set_kind(pb::Sink::STREAM);
    submission.spec.mutable_task()->set_stream_dir("/stream");
  }
  return submission;
}

void give_files(Random& random, Submission& submission) {
  if (submission.spec.opens() || random.one_in(5)) return;
  if (!submission.spec.is_graph()) add_files(*submission.spec.mutable_task());
  for (pb::Part& part : submission.parts) {
    for (pb::GraphTask& task : *part.mutable_tasks()) {
      pb::TaskSpec files;
      add_files(files);
      files.AppendToString(task.mutable_spec());
    }
  }
}

}  // namespace

void involve_files(Random& random, pb::WorkerConfig& worker) {
  if (!worker.has_hardware() || random.one_in(8)) return worker.clear_knows_files();
  if (worker.on_server_lost() == pb::WorkerConfig::FINISH_RUNNING || random.one_in(6)) return;
  worker.set_no_shared_disk(true);
  worker.set_input_cache_bytes(any_of<std::uint64_t>(random, {0, 5000, UINT64_MAX, UINT64_MAX}));
}

void involve_files(Random& random, Errand& errand) {
  give_files(random, errand.first);
  for (Submission& addition : errand.additions) give_files(random, addition);
}

pb::WorkerConfig largest_worker() { return worker_with(kMostCpus, kMostGpus, kMostMemory); }

pb::WorkerConfig random_worker(Random& random) {
  const std::uint32_t cpus = up_to(random, kMostCpus);
  const std::uint32_t gpus = up_to(random, kMostGpus + 1) - 1;
  pb::WorkerConfig config = worker_with(cpus, gpus, 1 + random.below(kMostMemory));
  if (random.one_in(8)) config.clear_hardware();  // Of the first release.
  if (!config.has_hardware() || random.one_in(6)) config.clear_agent();
  if (random.one_in(5)) config.set_group("other");
  if (random.one_in(8)) config.set_min_utilization(0.5);
  if (random.one_in(8)) config.set_time_limit(random.between(100ms, 20s).count());
  if (random.one_in(8)) config.set_idle_timeout(random.between(10ms, 2s).count());
  if (random.one_in(3)) {
    config.set_reconnect_timeout(random.between(1s, 8s).count());
  } else if (random.one_in(4)) {
    config.set_on_server_lost(
        any_of(random, {pb::WorkerConfig::STOP, pb::WorkerConfig::FINISH_RUNNING}));
    config.set_heartbeat(random.between(200ms, 3s).count());
  }
  return config;
}

Errand random_errand(Random& random, Duration length) {
  Errand errand;
  if (random.one_in(4)) {
    errand.first.spec.set_opens(true);
    for (std::uint64_t submits = random.below(4); errand.additions.size() < submits;) {
      errand.additions.push_back(random_submission(random, errand.additions.size()));
      errand.additions.back().spec.set_shifts_ids(true);
    }
    errand.cancels_midway = random.one_in(4);
  } else {
    errand.first = random_submission(random, 0);
    if (!errand.first.spec.is_graph() && random.one_in(2)) {
      errand.first.spec.mutable_task()->mutable_out()->set_kind(pb::Sink::RELAY);
    }
  }
  if (random.one_in(5)) errand.first.spec.set_max_fails(up_to(random, 3) - 1);
  if (random.one_in(4)) errand.cancel_after = random.between(0s, length);
  errand.forgets = random.one_in(4);
  return errand;
}

}  // namespace towline::sim
