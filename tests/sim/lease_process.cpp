#include "sim/lease_process.hpp"

#include "core/cards/terms.hpp"
#include "core/model/lease.hpp"
#include "node/roles.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

pb::LeaseRequest lease_on(const std::string& machine, const pb::Terms& terms, Duration longest) {
  pb::TaskSpec task;
  set_program(task, longest, 0);
  pb::LeaseRequest request;
  request.set_verb(pb::LeaseRequest::ACQUIRE);
  request.mutable_spec()->set_machine(machine);
  *request.mutable_terms() = terms;
  *request.mutable_command() = task.args();
  return request;
}

LeaseProcess::LeaseProcess(Network& network, pb::LeaseRequest request)
    : Process(network, node::kClientRole),
      request_(std::move(request)),
      uplink_(now().instant, endpoint, node::kClientDialOptions) {
  request_.mutable_spec()->set_secret(timeline.random.nonzero());
  ask();
}

void LeaseProcess::ask() {
  pb::Request request;
  *request.mutable_lease() = request_;
  caller_.call(now().instant, std::move(request), core::kDefaultReconnectTimeout);
}

void LeaseProcess::step() {
  const node::Answers answers = node::step_client(now().instant, uplink_, caller_);
  for (const pb::Reply& reply : answers.interim) {
    // A lease that waits for the disk may not be on it.
    if (!reply.has_leases() || reply.leases().leases(0).why().contains("disk")) continue;
    latest = reply.leases().leases(0);
  }
  if (!answers.final) return;
  if (!*answers.final) return timeline.after(1s, [this] { post([this] { ask(); }); });
  const JobId before = id();
  latest = (*answers.final)->leases().leases(0);
  require(before == JobId{} || before == id(), "lease {} has lost its place", raw(before));
  timeline.trace("lease {} is {} {}", latest.id(), raw(latest.state()), latest.why());
  if (latest.state() == pb::LeaseInfo::ENDED) {
    if (latest.why().contains("not granted")) check_refusal();
    uplink_.close(now().instant);
    return exit();
  }
  ++grants;
  request_.set_instance(latest.instance() + 1);
  post([this] { ask(); });
}

void LeaseProcess::check_refusal() const {
  timeline.probe("lease not granted");
  const bool has_own = request_.spec().has_wait();
  require(has_own ? request_.spec().wait() >= 0 : !request_.terms().has_window(),
          "lease {} has no deadline, and was given up", latest.id());
  const Duration wait = has_own ? Duration{request_.spec().wait()} : core::kDefaultLeaseWait;
  require(grants == 0 && latest.ended_at() - latest.asked_at() >= wait.count(),
          "lease {} was given up too soon", latest.id());
}

}  // namespace towline::sim
