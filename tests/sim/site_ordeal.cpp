#include "sim/mishaps.hpp"
#include "sim/site.hpp"

namespace towline::sim {
namespace {

Mishaps faults_of(Site& site) {
  Timeline& timeline = site.timeline;
  const auto by_hand = [&](const char* state) {
    return [&, state] {
      const auto node = std::next(site.slurm.nodes.begin(),
                                  static_cast<int>(timeline.random.below(site.slurm.nodes.size())));
      site.slurm.update({"nodename=" + node->first, state, "reason=by hand"});
    };
  };
  const auto crash = [&] {
    site.kill_manager();
    timeline.after(2 * draw_outage(timeline.random), [&] { site.start_manager(); });
  };
  return {
      {"controller down", for_a_while(timeline, site.slurm.down_until)},
      {"updates botched", for_a_while(timeline, site.slurm.botches_updates_until)},
      {"requests lost", for_a_while(timeline, site.loses_requests_until)},
      {"disk full", for_a_while(timeline, site.disk.full_until)},
      {"disk hung", for_a_while(timeline, site.disk.hung_until)},
      {"compaction", [&] { site.disk.compact(); }},
      {"node set down", by_hand("state=down")},
      {"node drained", by_hand("state=drain")},
      {"manager crash", crash},
      {"manager crash in a write",
       [&, crash] { site.disk.on_next_write = [&, crash] { timeline.after(0s, crash); }; }},
  };
}

}  // namespace

void run_site_ordeal(Site& site) {
  constexpr Duration kLength = 1min;
  Random& random = site.timeline.random;
  site.disk.latency = any_of<Duration>(random, {200us, 500ms});
  site.slurm.version = any_of<const char*>(random, {"22.05.8", "23.11.0", "25.11.6"});
  site.slurm.idle_time = any_of<Duration>(random, {1s, 20s});
  site.settings.is_all_or_nothing = random.one_in(2);
  site.cloud.draw_habits();
  // An address that never comes in time would keep every job from running.
  site.cloud.addressless_for.most = std::min(site.cloud.addressless_for.most, kInfoTimeout);
  site.add_group("a", 2 + random.below(2), random.below(2));
  site.add_group("b", 2);
  if (random.one_in(3)) site.cloud.room["a"] = random.below(3);
  site.start_manager();
  for (int each = 0; each < 2; ++each) {
    sprinkle(site.timeline, kLength,
             [&] { site.slurm.submit(1 + random.below(3), random.between(0s, 40s)); });
  }
  arm(site.timeline, site.cloud.faults(), kLength);
  arm(site.timeline, faults_of(site), kLength);
  site.run_for(kLength);

  site.timeline.trace("healing");
  site.disk.on_next_write = {};
  site.cloud.room.clear();
  site.run_for(2 * kLongestMishap + 20s);
  site.start_manager();
  // What was set aside by hand stays so, until its node is off and a hand takes it back.
  site.run_until([&] {
    bool is_any_left = false;
    for (const auto& [name, node] : site.slurm.nodes) {
      if (node.reason != "by hand" || !(node.is_down || node.is_drained)) continue;
      is_any_left = true;
      if (node.power == Controller::Power::off) {
        site.slurm.update({"nodename=" + name, "state=resume"});
      }
    }
    return !is_any_left;
  });
  site.settle();
}

}  // namespace towline::sim
