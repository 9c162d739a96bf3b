#include "sim/fleet_ordeal.hpp"

#include <algorithm>

#include "sim/bad_days.hpp"
#include "sim/mishaps.hpp"

namespace towline::sim {
namespace {

class FleetOrdeal {
 public:
  explicit FleetOrdeal(Cluster& cluster)
      : cluster_(cluster), timeline_(cluster.timeline), random_(timeline_.random) {}
  FleetOrdeal(const FleetOrdeal&) = delete;
  FleetOrdeal& operator=(const FleetOrdeal&) = delete;
  virtual ~FleetOrdeal() = default;

  void run() {
    cluster_.disk.latency = any_of<Duration>(random_, {200us, 5ms, 500ms});
    draw_habits();
    const auto length = any_of<Duration>(random_, {10s, 60s});
    // The first can run any task.
    const pb::Request first = random_queue(2 + random_.below(2), 100s);
    cluster_.server().ask(first);
    if (random_.one_in(2)) {
      cluster_.server().ask(random_queue(1, any_of<Duration>(random_, {8s, 100s})));
    }
    const bool is_bad_day = random_.one_in(6);
    sprinkle(timeline_, length / 2, [=, this] {
      Errand errand = random_errand(random_, length);
      if (is_bad_day) involve_policy(cluster_, errand);
      cluster_.add_client(std::move(errand));
    });
    if (is_bad_day) steer_jobs(cluster_, length);
    if (is_bad_day) steer_workers(cluster_, length);
    arm(timeline_, provider_faults(), length);
    arm(timeline_, server_faults(), length);
    cluster_.run_for(length);

    timeline_.trace("healing");
    if (is_bad_day) keep_releasing(cluster_);
    cluster_.run_for(kLongestMishap + 20s);
    cluster_.start_server();
    cluster_.server().ask(first);  // A crash may have lost it, as its user would have been told.
    cluster_.settle();
    cluster_.run_until([this] { return cluster_.open_allocations() == 0 && is_provider_empty(); });
    check_rest();
  }

 protected:
  virtual void draw_habits() = 0;
  virtual pb::Request make_queue(std::uint32_t nodes, std::uint32_t cap, Duration walltime,
                                 Duration idle_timeout) = 0;
  virtual Mishaps provider_faults() = 0;
  [[nodiscard]] virtual bool is_provider_empty() const = 0;
  virtual void check_rest() = 0;

  std::function<void()> until(Instant& end) { return for_a_while(timeline_, end); }

  Cluster& cluster_;
  Timeline& timeline_;
  Random& random_;

 private:
  Mishaps server_faults() {
    const auto ask = [this](pb::FleetRequest::Verb verb) {
      return [this, verb] { cluster_.server().ask(about_queue(2, verb)); };
    };
    return {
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
    const auto cap = any_of<std::uint32_t>(random_, {0, 2, 5});
    pb::Request request = make_queue(nodes, cap, walltime, any_of<Duration>(random_, {1s, 10s}));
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
    worker.deaf_until = worker.mute_until = timeline_.now() + draw_outage(random_);
  }

  void crash_after(Duration delay) {
    timeline_.after(delay, [this] {
      cluster_.server().kill();
      timeline_.after(draw_outage(random_), [this] { cluster_.start_server(); });
    });
  }

  void stop_server() {
    cluster_.referee.on_server_stopped();
    cluster_.cloud_workers.excuse_all();
    cluster_.server().shut_down(core::Shutdown::stop);
    timeline_.after(16s + (draw_outage(random_) / 2), [this] { cluster_.start_server(); });
  }
};

class BatchOrdeal final : public FleetOrdeal {
 public:
  using FleetOrdeal::FleetOrdeal;

 private:
  void draw_habits() override {
    manager_.node = largest_worker();
    manager_.longest_wait = any_of<Duration>(random_, {10ms, 3s, 30s});
    manager_.lag = any_of<Duration>(random_, {0s, kTuning.lag / 2});
    manager_.memory = any_of<Duration>(random_, {0s, 5s, 60s});
    manager_.reuses_ids = random_.one_in(2);
  }

  pb::Request make_queue(std::uint32_t nodes, std::uint32_t cap, Duration walltime,
                         Duration idle_timeout) override {
    return add_queue(1 + random_.below(3), nodes, cap, walltime, idle_timeout);
  }

  Mishaps provider_faults() override {
    using enum core::Standing;
    const auto evict = [this](core::Standing standing) {
      return
          [this, standing] { manager_.evict(standing, standing != failed && !random_.one_in(3)); };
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
    };
  }

  [[nodiscard]] bool is_provider_empty() const override { return manager_.living() == 0; }

  void check_rest() override {
    const std::uint64_t calls = manager_.calls;
    cluster_.run_for(1h);
    require(manager_.calls == calls, "the manager is called although there is nothing to do");
  }

  Manager& manager_ = cluster_.manager;
};

class CloudOrdeal final : public FleetOrdeal {
 public:
  using FleetOrdeal::FleetOrdeal;

 private:
  void draw_habits() override {
    cloud_.draw_habits();
    cloud_.room["small"] = random_.below(4);
    if (random_.one_in(3)) cloud_.quotas["small"] = random_.below(3);
    cluster_.cloud_workers.node = largest_worker();
    cluster_.cloud_workers.shuts_down = random_.one_in(2);
  }

  pb::Request make_queue(std::uint32_t nodes, std::uint32_t cap, Duration walltime,
                         Duration idle_timeout) override {
    return add_cloud_queue(make_recipe({"small", "large"}, random_.one_in(2)), nodes, cap, walltime,
                           idle_timeout);
  }

  Mishaps provider_faults() override {
    Mishaps faults = cloud_.faults();
    faults.emplace_back("spot notice", [this] {
      if (Cloud::Instance* instance = cloud_.any_running()) {
        cluster_.cloud_workers.give_spot_notice(*instance, 24s);
      }
    });
    return faults;
  }

  // Nobody answers for an orphan that turns up after its queue is gone.
  [[nodiscard]] bool is_provider_empty() const override {
    return std::ranges::none_of(cloud_.instances, [&](const Cloud::Instance& each) {
      const auto is_owner = [&](const auto& entry) {
        return entry.second.spec().recipe().owner() == each.facts.owner;
      };
      const auto& queues = cluster_.referee.durable().queues().all();
      return each.is_alive() && !each.is_foreign &&
             (!each.is_orphan || std::ranges::any_of(queues, is_owner));
    });
  }

  // Each queue goes on looking for orphans, now and then.
  void check_rest() override {
    cluster_.run_for(10min);
    const std::uint64_t lists = cloud_.calls_of(core::CloudCall::Kind::list);
    const std::uint64_t calls = cloud_.calls;
    cluster_.run_for(20min);
    const std::uint64_t pages = 1 + (cloud_.instances.size() / cloud_.page_size);
    require(cloud_.calls - calls == cloud_.calls_of(core::CloudCall::Kind::list) - lists &&
                cloud_.calls - calls <= 30 * pages,
            "the cloud is called although there is nothing to do");
    require(is_provider_empty(), "promise 5: an instance is left");
  }

  Cloud& cloud_ = cluster_.cloud;
};

}  // namespace

void run_batch_ordeal(Cluster& cluster) { BatchOrdeal{cluster}.run(); }

void run_cloud_ordeal(Cluster& cluster) { CloudOrdeal{cluster}.run(); }

}  // namespace towline::sim
