#include "node/server_node.hpp"

#include "node/roles.hpp"

namespace towline::node {
namespace {

void receive_all(Now now, link::Endpoint& endpoint, core::Server& server,
                 const link::Event& event) {
  const core::PeerId peer{raw(event.link)};
  while (const auto bytes = endpoint.receive(now.instant, event.link)) {
    pb::Request request;
    pb::FromWorker message;
    if (event.role == kClientRole && request.ParseFromString(*bytes)) {
      server.on_request(now, peer, std::move(request));
    } else if (event.role == kLeaseRole && request.ParseFromString(*bytes)) {
      server.on_limited_request(now, peer, std::move(request));
    } else if (event.role == kWorkerRole && message.ParseFromString(*bytes)) {
      server.on_message(now, peer, std::move(message));
    } else {
      endpoint.abort(event.link);
      server.on_peer_gone(now, peer);
    }
  }
}

void describe_lanes(const link::Endpoint& endpoint, const core::Server& server,
                    pb::WorkerInfo& worker) {
  const auto peer = server.peer_of(WorkerId{worker.id()});
  if (!peer) return;
  for (const link::LaneStatus& status : endpoint.lanes_of(link::LinkId{raw(*peer)})) {
    pb::WorkerInfo::Lane& lane = *worker.add_lanes();
    lane.set_local(status.local.text());
    lane.set_remote(status.remote.text());
    lane.set_state(name_of(status.state));
    lane.set_round_trip(status.round_trip.count());
    lane.set_bytes_sent(status.bytes_sent);
    lane.set_bytes_received(status.bytes_received);
    lane.set_recoveries(status.recoveries);
  }
}

void send(link::Endpoint& endpoint, const core::Server& server, core::Outgoing& outgoing) {
  const link::LinkId link{raw(outgoing.peer)};
  if (const auto* message = std::get_if<pb::ToWorker>(&outgoing.message)) {
    // A lease must not run out behind a large input.
    endpoint.send(link, message->SerializeAsString(),
                  message->has_renewed() ? link::Channel::urgent : link::Channel::ordinary);
    return;
  }
  auto& reply = std::get<pb::Reply>(outgoing.message);
  if (reply.has_workers()) {
    for (pb::WorkerInfo& worker : *reply.mutable_workers()->mutable_workers()) {
      describe_lanes(endpoint, server, worker);
    }
  }
  if (reply.has_panorama()) {
    count_lanes(endpoint, server, *reply.mutable_panorama()->mutable_census());
    for (pb::Panorama::Worker& row : *reply.mutable_panorama()->mutable_workers()) {
      describe_lanes(endpoint, server, *row.mutable_info());
    }
  }
  endpoint.send(link, reply.SerializeAsString());
}

}  // namespace

void count_lanes(const link::Endpoint& endpoint, const core::Server& server, pb::Census& census) {
  using enum link::LaneStatus::State;
  for (const auto& [worker, contact] : server.roster().contacts()) {
    if (!contact.peer) continue;
    for (const link::LaneStatus& lane : endpoint.lanes_of(link::LinkId{raw(*contact.peer)})) {
      if (lane.state == up) census.set_lanes_up(census.lanes_up() + 1);
      if (lane.state == stalled) census.set_lanes_stalled(census.lanes_stalled() + 1);
      if (lane.state == down) census.set_lanes_down(census.lanes_down() + 1);
    }
  }
}

core::ServerEffects step_server(Now now, link::Endpoint& endpoint, core::Server& server) {
  using enum link::Event::Kind;
  while (const auto event = endpoint.next_event()) {
    const core::PeerId peer{raw(event->link)};
    switch (event->kind) {
      case opened:
      case lane_down:
        break;
      case lane_up:
        if (event->role == kWorkerRole) server.on_lane_rebuilt();
        break;
      case readable:
        receive_all(now, endpoint, server, *event);
        break;
      case interrupted:
      case resumed:
        server.on_reachable(peer, event->kind == resumed);
        break;
      case closed:
      case lost:
        server.on_peer_gone(now, peer);
        break;
    }
  }

  core::ServerEffects effects = server.settle(now);
  for (core::Outgoing& outgoing : effects.send) send(endpoint, server, outgoing);
  return effects;
}

}  // namespace towline::node
