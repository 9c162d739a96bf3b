// A message on its way out of the server.
#pragma once

#include <cstdint>
#include <variant>

#include "base/result.hpp"
#include "client.pb.h"
#include "core/cloud/api.hpp"
#include "core/fleet/provider.hpp"
#include "worker.pb.h"

namespace towline::core {

// One link to a worker or a client. It is never reused, so a message to a peer that is gone is
// simply dropped.
enum class PeerId : std::uint64_t {};

// What becomes of a message that waits for the journal when the journal cannot be written.
enum class IfStuck : std::uint8_t {
  wait,
  go,             // It acknowledges nothing.
  go_and_repeat,  // It is urgent, but must also come after those that wait.
  apologize,      // A client's change is in effect but not safe, and the client should know.
};

struct Outgoing {
  PeerId peer{};
  std::variant<pb::ToWorker, pb::Reply, ProviderCall, CloudCall> message;
  IfStuck if_stuck = IfStuck::wait;
};

// Only a launch waits for the journal: a full disk is no reason to go on paying for a machine.
template <class Call>
Outgoing to_provider(Call call) {
  const IfStuck if_stuck = call.kind == Call::Kind::launch ? IfStuck::wait : IfStuck::go;
  return {.message = std::move(call), .if_stuck = if_stuck};
}

// Whom to answer.
struct Asker {
  PeerId peer{};
  std::uint64_t request = 0;
  bool keeps_notices = false;

  [[nodiscard]] Outgoing answer(pb::Reply reply, IfStuck if_stuck = IfStuck::go) const {
    reply.set_id(request);
    return {peer, std::move(reply), if_stuck};
  }

  [[nodiscard]] Outgoing answer_or_refuse(Result<pb::Reply> reply,
                                          IfStuck if_stuck = IfStuck::go) const {
    return reply ? answer(*std::move(reply), if_stuck) : refuse(reply.error().message);
  }

  [[nodiscard]] Outgoing refuse(std::string why) const {
    pb::Reply reply;
    reply.set_error(std::move(why));
    return answer(std::move(reply));
  }
  [[nodiscard]] Outgoing refuse_job_for_disk(const std::string& trouble) const {
    Outgoing refusal = refuse("the job was not accepted: " + trouble);
    std::get<pb::Reply>(refusal.message).set_blames_disk(true);
    return refusal;
  }
};

}  // namespace towline::core
