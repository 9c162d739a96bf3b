#include "node/worker_node.hpp"

#include "core/model/lease.hpp"

namespace towline::node {

// A lane that has gone silent must be noticed and replaced well within the lease.
link::DialOptions dial_options_for(const pb::WorkerConfig& config, const link::Recovery& recovery) {
  link::DialOptions options{.recovery = recovery};
  if (const Duration lease = core::lease_of(config); lease > 0s) {
    options.heartbeat = std::clamp<Duration>(lease / 10, 200ms, options.heartbeat);
  }
  return options;
}

core::WorkerEffects step_worker(Now now, Uplink& uplink, core::Worker& worker) {
  using enum Uplink::News::Kind;
  std::vector<Note> notes;
  while (const auto news = uplink.next(now.instant)) {
    pb::ToWorker parsed;
    if (news->kind == linked) worker.on_linked(now.instant);
    if (news->kind == resumed) worker.on_link_resumed();
    if (news->kind == outage) worker.on_outage(now.instant, news->outage);
    if (news->kind == lane_down) notes.push_back({Level::warn, "Network: " + news->message});
    if (news->kind == lane_up) notes.push_back({Level::info, "Network: " + news->message});
    if (news->kind == message && parsed.ParseFromString(news->message)) {
      worker.on_message(now.instant, parsed);
    }
  }

  core::WorkerEffects effects = worker.settle(now);
  effects.notes.insert(effects.notes.begin(), notes.begin(), notes.end());
  for (const pb::FromWorker& each : effects.send) {
    // A lease must not run out behind a backlog of output.
    uplink.send(each.SerializeAsString(),
                each.has_renew() ? link::Channel::urgent : link::Channel::ordinary);
  }
  if (effects.exit) uplink.close(now.instant);
  return effects;
}

}  // namespace towline::node
