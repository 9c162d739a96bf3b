// Joins the server's state machine to a link endpoint. The program puts this on real sockets, and
// the simulation puts the very same on its own.
#pragma once

#include "core/server/server.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::node {

// Hands the endpoint's news to the server, settles it and sends its messages. The other effects
// are the caller's to carry out.
core::ServerEffects step_server(Now now, link::Endpoint& endpoint, core::Server& server);

// Those of its workers.
void count_lanes(const link::Endpoint& endpoint, const core::Server& server, pb::Census& census);

}  // namespace towline::node
