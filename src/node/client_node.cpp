#include "node/client_node.hpp"

namespace towline::node {

Answers step_client(Instant now, Uplink& uplink, core::Caller& caller) {
  using enum Uplink::News::Kind;
  Answers answers;
  while (const auto news = uplink.next(now)) {
    if (news->kind == linked) caller.on_linked();
    if (news->kind == resumed) caller.on_link_resumed();
    if (news->kind == outage) caller.on_outage(now, news->outage);

    pb::Reply reply;
    if (news->kind != message || !reply.ParseFromString(news->message) ||
        !caller.on_reply(now, reply)) {
      continue;
    }
    if (reply.interim()) {
      answers.interim.push_back(std::move(reply));
    } else if (reply.has_error()) {
      answers.final = std::unexpected(Error{reply.error()});
    } else {
      answers.final = std::move(reply);
    }
  }
  if (const pb::Request* request = caller.take_unsent(now)) {
    uplink.send(request->SerializeAsString());
  }
  if (auto failure = caller.take_failure(now)) answers.final = std::unexpected(*std::move(failure));
  return answers;
}

void send_receipts(Uplink& uplink, pb::Receipts receipts) {
  pb::Request request;
  *request.mutable_receipts() = std::move(receipts);
  uplink.send(request.SerializeAsString());
}

}  // namespace towline::node
