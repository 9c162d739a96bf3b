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
    } else if (event.role == kWorkerRole && message.ParseFromString(*bytes)) {
      server.on_message(now, peer, std::move(message));
    } else {
      endpoint.abort(event.link);
      server.on_peer_gone(now, peer);
    }
  }
}

}  // namespace

core::ServerEffects step_server(Now now, link::Endpoint& endpoint, core::Server& server) {
  using enum link::Event::Kind;
  while (const auto event = endpoint.next_event()) {
    const core::PeerId peer{raw(event->link)};
    switch (event->kind) {
      case opened:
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
  for (const core::Outgoing& outgoing : effects.send) {
    endpoint.send(
        link::LinkId{raw(outgoing.peer)},
        std::visit([](const auto& each) { return each.SerializeAsString(); }, outgoing.message));
  }
  return effects;
}

}  // namespace towline::node
