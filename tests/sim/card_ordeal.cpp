#include "sim/card_ordeal.hpp"

#include <algorithm>

#include "core/model/resources.hpp"
#include "sim/bad_days.hpp"
#include "sim/mishaps.hpp"

namespace towline::sim {
namespace {

constexpr std::uint32_t kCardsPerBox = 3;

class CardOrdeal {
 public:
  explicit CardOrdeal(Cluster& cluster)
      : cluster_(cluster), timeline_(cluster.timeline), random_(timeline_.random) {}

  void run() {
    cluster_.disk.latency = any_of<Duration>(random_, {200us, 5ms, 200ms});
    for (std::uint64_t boxes = 1 + random_.below(2); boxes > 0; --boxes) {
      GpuBox& box = cluster_.add_box(kCardsPerBox);
      box.has_driver = !random_.one_in(4);
      box.hides_processes = random_.one_in(4);
      box.allocation_delay = any_of<Duration>(random_, {0s, 2s});
      box.linger = any_of<Duration>(random_, {0s, 0s, 100ms, 12s});
      workers_.push_back(&cluster_.add_worker_on(box));
    }
    const auto length = any_of<Duration>(random_, {5s, 40s});
    for (int each = 0; each < 2; ++each) {
      sprinkle(timeline_, length, [this] { add_job(); });
      sprinkle(timeline_, length, [this] { add_lease(); });
    }
    if (is_bad_day_) steer_jobs(cluster_, length);
    arm(timeline_, faults(), length);
    cluster_.run_for(length);

    timeline_.trace("healing");
    if (is_bad_day_) keep_releasing(cluster_);
    cluster_.run_for(kLongestMishap);
    cluster_.start_server();
    cluster_.run_for(1s);
    cluster_.run_until([&] {
      if (cluster_.referee.durable().cordons().empty()) return true;
      set_cordon(any_box(), false);
      cluster_.run_for(500ms);
      return false;
    });
    cluster_.run_until(
        [&] { return std::ranges::all_of(cluster_.leases, &LeaseProcess::is_done); });
    cluster_.settle();
  }

 private:
  GpuBox& any_box() { return *cluster_.boxes[random_.below(cluster_.boxes.size())]; }
  std::uint32_t any_card() { return static_cast<std::uint32_t>(random_.below(kCardsPerBox)); }

  pb::Terms random_terms() {
    pb::Terms terms;
    terms.set_count(1 + any_card());
    if (random_.one_in(2)) {
      const std::uint32_t first = any_card();
      const std::uint32_t step = random_.one_in(2) ? 1 : kCardsPerBox - 1;
      for (std::uint32_t each = 0; each < terms.count(); ++each) {
        terms.add_names(fmt::format("gpu{}", (first + (each * step)) % kCardsPerBox));
      }
    }
    terms.set_memory(any_of<std::uint64_t>(random_, {0, 0, 6 * kGiB, 16 * kGiB}));
    terms.set_rank(static_cast<pb::Terms::Class>(random_.below(3)));
    terms.set_grace(any_of<Duration>(random_, {0s, 2s}).count());
    const WallTime now = cluster_.server().now().wall;
    if (random_.one_in(5)) {
      *terms.mutable_window() =
          random_.one_in(2) ? window_after(now, 1, -5) : window_after(now, 2, 1);
    } else {
      terms.set_is_pinned(random_.one_in(4));
    }
    return terms;
  }

  void add_job() {
    pb::JobSpec job = array_job(1 + static_cast<std::uint32_t>(random_.below(6)),
                                any_of<Duration>(random_, {1s, 60s}));
    pb::TaskSpec& task = *job.mutable_task();
    task.set_cpus(any_of<std::uint32_t>(random_, {1, 1, 3}));
    task.set_priority(static_cast<std::int32_t>(random_.below(2)));
    if (random_.one_in(4)) {
      const auto gpus = any_of<Amount>(random_, {kUnit / 2, kUnit, 2 * kUnit});
      core::set_variants(task, {core::make_variant({core::make_need(core::kCpus, kUnit),
                                                    core::make_need("gpus/nvidia", gpus)})});
    } else if (!random_.one_in(5)) {
      *task.mutable_terms() = random_terms();
    } else if (random_.one_in(2)) {
      *task.mutable_terms()->mutable_window() = window_after(cluster_.server().now().wall, 2, 1);
    }
    Errand errand{.first = {job},
                  .cancel_after = random_.one_in(6) ? 5s : std::optional<Duration>{}};
    if (is_bad_day_) involve_policy(cluster_, errand);
    cluster_.add_client(std::move(errand));
  }

  void add_lease() {
    pb::LeaseRequest request =
        lease_on(any_box().name, random_terms(), any_of<Duration>(random_, {1s, 60s}));
    request.set_requeues(random_.one_in(2));
    if (!random_.one_in(3)) {
      request.mutable_spec()->set_wait(any_of<Duration>(random_, {-1s, -1s, 0s, 3s}).count());
    }
    cluster_.add_lease(request);
  }

  void set_cordon(const GpuBox& box, bool is_set) {
    pb::Request request;
    request.mutable_lease()->set_verb(is_set ? pb::LeaseRequest::CORDON
                                             : pb::LeaseRequest::UNCORDON);
    request.mutable_lease()->set_host(box.name);
    request.mutable_lease()->add_cards(std::to_string(any_card()));
    cluster_.server().ask(request);
  }

  // `change` is called with true, and later with false.
  std::function<void()> for_a_card(
      const std::function<void(GpuBox&, std::uint32_t, bool)>& change) {
    return [this, change] {
      const auto set = std::bind_front(change, std::ref(any_box()), any_card());
      set(true);
      timeline_.after(draw_outage(random_), [set] { set(false); });
    };
  }

  void replace_worker() {
    const std::size_t at = random_.below(workers_.size());
    workers_[at]->kill();
    workers_[at] = &cluster_.add_worker_on(*cluster_.boxes[at]);
  }

  Mishaps faults() {
    const auto crash = [this] {
      cluster_.server().kill();
      timeline_.after(draw_outage(random_), [this] { cluster_.start_server(); });
    };
    const auto cut_off = [this] {
      WorkerProcess& worker = *workers_[random_.below(workers_.size())];
      worker.deaf_until = worker.mute_until = timeline_.now() + draw_outage(random_);
    };
    const auto occupy = [](GpuBox& box, std::uint32_t card, bool is_set) {
      // Without processes in sight, it would be taken for a holder's.
      if (!box.hides_processes) box.set_foreign(card, is_set ? 10 * kGiB : 0);
    };
    return {
        {"server crash", crash},
        {"disk full", for_a_while(timeline_, cluster_.disk.full_until)},
        {"compaction", [this] { cluster_.disk.compact(); }},
        {"worker killed", [this] { replace_worker(); }},
        {"worker cut off", cut_off},
        {"driver fails", for_a_while(timeline_, any_box().fails_until)},
        {"driver hangs", for_a_while(timeline_, any_box().hangs_until)},
        {"foreign process", for_a_card(occupy)},
        {"card lost", for_a_card(&GpuBox::set_lost)},
        {"cordon", [this] { set_cordon(any_box(), true); }},
    };
  }

  Cluster& cluster_;
  Timeline& timeline_;
  Random& random_;
  bool is_bad_day_ = random_.one_in(6);
  std::vector<WorkerProcess*> workers_;  // For each box.
};

}  // namespace

void run_card_ordeal(Cluster& cluster) { CardOrdeal{cluster}.run(); }

pb::Window window_after(WallTime now, int opens, int closes) {
  constexpr std::int64_t kMinutesPerDay = 24h / 1min;
  const std::int64_t minute = now.time_since_epoch() / 1min;
  pb::Window window;
  window.set_opens(static_cast<std::uint32_t>((minute + opens) % kMinutesPerDay));
  window.set_closes(static_cast<std::uint32_t>((minute + closes) % kMinutesPerDay));
  return window;
}

}  // namespace towline::sim
