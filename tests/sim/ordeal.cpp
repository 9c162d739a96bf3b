#include "sim/ordeal.hpp"

#include <algorithm>
#include <array>

#include "sim/bad_days.hpp"
#include "sim/card_ordeal.hpp"
#include "sim/cluster.hpp"
#include "sim/fleet_ordeal.hpp"
#include "sim/peer_ordeal.hpp"
#include "sim/site.hpp"
#include "sim/task_files.hpp"
#include "sim/workload.hpp"

namespace towline::sim {
namespace {

class Ordeal {
 public:
  Ordeal(std::uint64_t seed, bool is_traced)
      : cluster_(seed, is_traced),
        random_(cluster_.timeline.random),
        has_files_(seed % 4 == 3),
        is_bad_day_(seed % 4 == 1 || seed % 8 == 7) {
    if (has_files_) write_inputs(home(), 0);
  }

  void run() {
    cluster_.network.latency = any_of<Duration>(random_, {50us, 1ms, 20ms});
    cluster_.disk.latency = any_of<Duration>(random_, {200us, 5ms, 100ms});
    const auto length = any_of<Duration>(random_, {200ms, 2s, 20s});
    sprinkle(1 + random_.below(4), length / 4, [this] { add_worker(); });
    sprinkle(1 + random_.below(4), length / 2, [this, length] { add_client(length); });
    if (is_bad_day_) spoil_the_day(length);
    std::vector<Fault> all = faults();
    if (has_files_) std::ranges::move(file_faults(), std::back_inserter(all));
    // Each run has its own few kinds of fault. With all at once, some would hide others.
    for (const auto& [name, inflict] : all) {
      if (!random_.one_in(3)) continue;
      sprinkle(1 + random_.below(5), length, [this, name, inflict] {
        cluster_.timeline.trace("fault: {}", name);
        has_faulted_ = true;
        for (const auto& worker : cluster_.workers) worker->on_fault();
        inflict();
      });
    }
    cluster_.run_for(length);

    cluster_.timeline.trace("healing");
    cluster_.run_until([this] { return !is_stopping_ || !cluster_.server().is_alive(); });
    is_stopping_ = false;
    if (is_bad_day_) keep_releasing(cluster_);
    cluster_.add_worker(largest_worker());
    cluster_.add_worker(largest_worker());
    cluster_.settle();
    if (!has_files_) return;
    if (is_bad_day_) {
      cluster_.run_for(kLastRetry);
      cluster_.settle();
    }
    cluster_.run_for(10s);
    for (const auto& worker : cluster_.workers) worker->check_tidiness();
  }

  Timeline& timeline() { return cluster_.timeline; }

 private:
  using Fault = std::pair<const char*, std::function<void()>>;

  std::vector<Fault> faults() {
    const auto on_worker = [this](auto inflict) { return on_any(cluster_.workers, inflict); };
    const auto on_client = [this](auto inflict) { return on_any(cluster_.clients, inflict); };
    return {
        {"server crash", [this] { crash_after(0s); }},
        {"server crash in a write", [this] { crash_in_next_write(); }},
        {"server suspended", [this] { end_server(core::Shutdown::suspend); }},
        {"server stopped and resumed", [this] { stop_server(); }},
        {"server frozen", [this] { cluster_.server().freeze(outage()); }},
        {"server cut off", [this] { partition(cluster_.server()); }},
        {"disk full", [this] { cluster_.disk.full_until = timeline().now() + outage(); }},
        {"disk hung", [this] { cluster_.disk.hung_until = timeline().now() + outage(); }},
        {"compaction", [this] { cluster_.disk.compact(); }},
        {"all connections reset", [this] { cluster_.network.reset_all(); }},
        {"connection reset", [this] { cluster_.network.reset_one(); }},
        {"connection stalled", [this] { cluster_.network.stall_one(outage()); }},
        {"server's rail fails",
         [this] { cluster_.network.fail_rail(cluster_.server().machine, outage()); }},
        {"server renumbered", [this] { cluster_.network.renumber(cluster_.server().machine); }},
        {"worker's rail fails",
         on_worker([this](auto& each) { cluster_.network.fail_rail(each.machine, outage()); })},
        {"worker renumbered",
         on_worker([this](auto& each) { cluster_.network.renumber(each.machine); })},
        {"worker cut off", on_worker([this](auto& each) { partition(each); })},
        {"worker frozen", on_worker([this](auto& each) { each.freeze(outage()); })},
        {"worker out of room", on_worker([this](auto& each) { each.exhaust(outage()); })},
        {"worker killed", on_worker([this](auto& each) { kill_worker(each); })},
        {"worker signalled", on_worker([this](auto& each) { signal_worker(each); })},
        {"worker stopped", on_worker([this](auto& each) { stop_worker(each); })},
        {"client cut off", on_client([this](auto& each) { partition(each); })},
        {"client frozen", on_client([this](auto& each) { each.freeze(outage()); })},
    };
  }

  std::vector<Fault> file_faults() {
    return {
        {"inputs changed", [this] { write_inputs(home(), ++input_version_); }},
        {"no room for outputs", [this] { home().fill(timeline(), outage()); }},
        {"no room for inputs",
         on_any(cluster_.workers, [this](auto& each) { each.fill_disk(outage()); })},
        {"server crash in a transfer", [this] { crash_in_a_transfer(); }},
        {"workers killed in a rename", [this] { kill_workers_in_next_rename(); }},
    };
  }

  void spoil_the_day(Duration length) {
    steer_jobs(cluster_, length);
    steer_workers(cluster_, length);
    sprinkle(random_.below(2), length, [this, length] { add_client(length); });
    sprinkle(any_of<std::uint64_t>(random_, {0, 1, 1, 2}), length / 2, [this] {
      add_worker().defect = any_of(random_, {Defect::lacks_programs, Defect::fails_programs});
    });
    sprinkle(random_.below(2), length,
             on_any(cluster_.workers, [this](auto& each) { each.drain(random_.between(0s, 2s)); }));
  }

  Tree& home() { return cluster_.referee.home(); }

  void crash_in_a_transfer() {
    home().on_next_write = [this] {
      timeline().after(random_.between(0s, 4 * cluster_.network.latency), [this] {
        cluster_.server().kill(!random_.one_in(4));
        restart_soon();
      });
    };
  }

  void kill_workers_in_next_rename() {
    home().on_next_rename = [this] {
      timeline().after(0s, [this] {
        for (const auto& worker : cluster_.workers) worker->kill();
        for (int added = 0; added < 2; ++added) {
          if (WorkerProcess& worker = cluster_.add_worker(largest_worker()); is_stopping_) {
            worker.excuse();
          }
        }
      });
      return outage();
    };
  }

  void add_client(Duration length) {
    Errand errand = random_errand(random_, length);
    if (has_files_) involve_files(random_, errand);
    if (is_bad_day_) involve_policy(cluster_, errand);
    cluster_.add_client(std::move(errand));
  }

  WorkerProcess& add_worker() {
    pb::WorkerConfig config = random_worker(random_);
    if (has_files_) involve_files(random_, config);
    if (!config.has_hardware() || (is_bad_day_ && random_.one_in(10))) config.clear_knows_policy();
    if (!config.knows_policy()) config.clear_knows_own_specs();
    WorkerProcess& worker = cluster_.add_worker(config);
    if (is_stopping_) worker.excuse();
    if (has_faulted_) worker.on_fault();
    return worker;
  }

  void kill_worker(WorkerProcess& worker) {
    const bool with_its_machine = random_.one_in(4);
    worker.kill(with_its_machine);
    if (with_its_machine && random_.one_in(2)) cluster_.server().hear_of_death(worker.id());
    add_worker();
  }

  void signal_worker(WorkerProcess& worker) {
    random_.one_in(2) ? worker.interrupt() : worker.signal_node(random_.between(0s, 200ms));
    add_worker();
  }

  void stop_worker(WorkerProcess& worker) {
    worker.excuse();
    cluster_.add_client({.first = {array_job(1, 1ms)}, .worker_to_stop = worker.id()});
  }

  void stop_server() {
    for (const auto& worker : cluster_.workers) worker->excuse();
    cluster_.referee.on_server_stopped();
    is_stopping_ = cluster_.server().is_alive();
    end_server(core::Shutdown::stop);
  }

  void end_server(core::Shutdown how) {
    cluster_.server().shut_down(how);
    restart_soon();
  }

  void crash_in_next_write() {
    cluster_.disk.on_next_write = [this] {
      crash_after(random_.between(0s, cluster_.disk.latency));
    };
  }

  void crash_after(Duration delay) {
    timeline().after(delay, [this] {
      cluster_.server().kill(random_.one_in(4));
      restart_soon();
    });
  }

  void restart_soon() {
    timeline().after(outage(), [this] {
      if (!cluster_.server().is_alive()) is_stopping_ = false;
      cluster_.start_server();
    });
  }

  void partition(Process& process) {
    const std::uint64_t directions = random_.below(3);
    const Instant until = timeline().now() + outage();
    if (directions != 0) process.deaf_until = until;
    if (directions != 1) process.mute_until = until;
  }

  // The longest outlasts a link's linger, but not the default lease.
  Duration outage() {
    return random_.between(0s, any_of<Duration>(random_, {10ms, 300ms, 3s, 20s, 20s, 90s}));
  }

  template <class Processes, class Inflict>
  std::function<void()> on_any(Processes& processes, Inflict inflict) {
    return [this, &processes, inflict] {
      if (!processes.empty()) inflict(*processes[random_.below(processes.size())]);
    };
  }

  void sprinkle(std::uint64_t times, Duration over, const std::function<void()>& event) {
    for (; times > 0; --times) timeline().after(random_.between(0s, over), event);
  }

  Cluster cluster_;
  Random& random_;
  bool has_files_;
  bool is_bad_day_;
  std::uint32_t input_version_ = 0;
  bool has_faulted_ = false;
  bool is_stopping_ = false;
};

}  // namespace

Verdict run_ordeal(std::uint64_t seed, bool is_traced) {
  Ordeal ordeal{seed, is_traced};
  Timeline peers{seed, is_traced};
  Cluster batch{seed, is_traced};
  Cluster cloud{seed, is_traced};
  Cluster cards{seed, is_traced};
  Site site{seed, is_traced};
  Verdict verdict;
  try {
    ordeal.run();
    run_peer_ordeal(peers);
    run_batch_ordeal(batch);
    run_cloud_ordeal(cloud);
    run_site_ordeal(site);
    run_card_ordeal(cards);
  } catch (const Violation& violation) {
    verdict.violation = violation.what();
  }
  for (Timeline* timeline : {&ordeal.timeline(), &peers, &batch.timeline, &cloud.timeline,
                             &site.timeline, &cards.timeline}) {
    verdict.digest = (verdict.digest * 3) ^ timeline->digest ^ timeline->random.next();
    verdict.probes.merge(timeline->probes);
  }
  return verdict;
}

}  // namespace towline::sim
