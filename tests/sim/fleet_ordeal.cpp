#include "sim/fleet_ordeal.hpp"

#include "sim/workload.hpp"

namespace towline::sim {
namespace {

class FleetOrdeal {
 public:
  explicit FleetOrdeal(Cluster& cluster)
      : cluster_(cluster),
        timeline_(cluster.timeline),
        random_(timeline_.random),
        manager_(cluster.manager) {}

  void run() {
    cluster_.disk.latency = any_of<Duration>(random_, {200us, 5ms, 500ms});
    manager_.node = largest_worker();
    manager_.longest_wait = any_of<Duration>(random_, {10ms, 3s, 30s});
    manager_.lag = any_of<Duration>(random_, {0s, kTuning.lag / 2});
    manager_.memory = any_of<Duration>(random_, {0s, 5s, 60s});
    const auto length = any_of<Duration>(random_, {10s, 60s});
    // The first can run any task.
    const pb::Request first = random_queue(2 + random_.below(2), 100s);
    cluster_.server().ask(first);
    if (random_.one_in(2)) {
      cluster_.server().ask(random_queue(1, any_of<Duration>(random_, {8s, 100s})));
    }
    sprinkle(1 + random_.below(3), length / 2,
             [this, length] { cluster_.add_client(random_errand(random_, length)); });
    for (const auto& [name, inflict] : faults()) {
      if (!random_.one_in(3)) continue;
      sprinkle(1 + random_.below(3), length, [this, name, inflict] {
        timeline_.trace("fault: {}", name);
        inflict();
      });
    }
    cluster_.run_for(length);

    timeline_.trace("healing");
    cluster_.run_for(kLongestOutage + 20s);
    cluster_.start_server();
    cluster_.server().ask(first);  // A crash may have lost it, as its user would have been told.
    cluster_.settle();
    cluster_.run_until(
        [this] { return manager_.living() == 0 && cluster_.open_allocations() == 0; });
    const std::uint64_t calls = manager_.calls;
    cluster_.run_for(1h);
    require(manager_.calls == calls, "the manager is called although there is nothing to do");
  }

 private:
  static constexpr Duration kLongestOutage = 40s;

  std::vector<std::pair<const char*, std::function<void()>>> faults() {
    using enum core::Standing;
    const auto until = [this](Instant& end) {
      return [this, &end] { end = timeline_.now() + outage(); };
    };
    const auto evict = [this](core::Standing standing) {
      return
          [this, standing] { manager_.evict(standing, standing != failed && !random_.one_in(3)); };
    };
    const auto ask = [this](pb::FleetRequest::Verb verb) {
      return [this, verb] { cluster_.server().ask(about_queue(2, verb)); };
    };
    return {
        {"manager down", until(manager_.down_until)},
        {"replies lost", until(manager_.loses_replies_until)},
        {"cancels ignored", until(manager_.ignores_cancels_until)},
        {"nodes broken", until(manager_.broken_until)},
        {"jobs omitted", [this] { manager_.omits_next = true; }},
        {"job preempted", evict(preempted)},
        {"job requeued", evict(waiting)},
        {"job held", evict(stuck)},
        {"job canceled", evict(canceled)},
        {"node failed", evict(failed)},
        {"queue paused", ask(pb::FleetRequest::PAUSE)},
        {"queue removed", ask(pb::FleetRequest::REMOVE)},
        {"dry run", [this] { try_queue(); }},
        {"disk full", until(cluster_.disk.full_until)},
        {"disk hung", until(cluster_.disk.hung_until)},
        {"compaction", [this] { cluster_.disk.compact(); }},
        {"worker cut off", [this] { cut_off_worker(); }},
        {"server crash", [this] { crash_after(0s); }},
        {"server crash in a call",
         [this] { cluster_.on_next_call = [this] { crash_after(random_.between(0s, 200ms)); }; }},
        {"server stopped and resumed", [this] { stop_server(); }},
    };
  }

  pb::Request random_queue(std::uint32_t nodes, Duration walltime) {
    pb::Request request =
        add_queue(1 + random_.below(3), nodes, any_of<std::uint32_t>(random_, {0, 2, 5}), walltime,
                  any_of<Duration>(random_, {1s, 10s}));
    request.mutable_fleet()->mutable_spec()->set_token(random_.nonzero());
    return request;
  }

  void try_queue() {
    pb::Request request = random_queue(1, 100s);
    request.mutable_fleet()->set_verb(pb::FleetRequest::TRY);
    cluster_.server().ask(request);
  }

  void cut_off_worker() {
    if (cluster_.workers.empty()) return;
    WorkerProcess& worker = *cluster_.workers.back();
    worker.deaf_until = worker.mute_until = timeline_.now() + outage();
  }

  void crash_after(Duration delay) {
    timeline_.after(delay, [this] {
      cluster_.server().kill();
      timeline_.after(outage(), [this] { cluster_.start_server(); });
    });
  }

  void stop_server() {
    cluster_.referee.on_server_stopped();
    cluster_.server().shut_down(core::Shutdown::stop);
    timeline_.after(16s + (outage() / 2), [this] { cluster_.start_server(); });
  }

  Duration outage() {
    return random_.between(0s, any_of<Duration>(random_, {1s, 10s, kLongestOutage}));
  }

  void sprinkle(std::uint64_t times, Duration over, const std::function<void()>& event) {
    for (; times > 0; --times) timeline_.after(random_.between(0s, over), event);
  }

  Cluster& cluster_;
  Timeline& timeline_;
  Random& random_;
  Manager& manager_;
};

}  // namespace

void run_fleet_ordeal(Cluster& cluster) { FleetOrdeal{cluster}.run(); }

}  // namespace towline::sim
