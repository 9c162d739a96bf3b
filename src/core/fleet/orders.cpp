// What the fleet does for users.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/fleet/fleet.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

using Request = pb::FleetRequest;

template <class Predicate>
void add_allocations(const QueueRecord& record, pb::FleetReply& reply, Predicate is_wanted) {
  for (const auto* allocations : {&record.past, &record.open}) {
    for (const auto& [number, allocation] : *allocations) {
      if (!allocation.id().empty() && is_wanted(allocation)) *reply.add_allocations() = allocation;
    }
  }
}

Result<pb::FleetReply> find_allocation(const Queues& queues, const std::string& id) {
  pb::FleetReply reply;
  for (const auto& [queue, record] : queues.all()) {
    if (!record.is_listed()) continue;
    add_allocations(record, reply,
                    [&](const pb::Allocation& each) { return bare_id(each.id()) == bare_id(id); });
  }
  if (!reply.allocations().empty()) return reply;
  return fail("allocation {} is not found; `alloc info QUEUE` shows a queue's", id);
}

}  // namespace

void Fleet::on_request(Now now, Asker asker, const Request& request) {
  if (request.verb() == Request::TRY) {
    const Result<> started = start_trial(now, asker, request.spec());
    if (!started) owner_.send_when_durable(asker.refuse(started.error().message));
    return;
  }
  Result<pb::FleetReply> done = carry_out(now, request);
  if (!done) return owner_.send_when_durable(asker.refuse(done.error().message));
  pb::Reply reply;
  *reply.mutable_fleet() = *std::move(done);
  const bool is_change = request.verb() == Request::ADD || request.verb() >= Request::EDIT;
  owner_.send_when_durable(
      asker.answer(std::move(reply), is_change ? IfStuck::apologize : IfStuck::go));
}

// A trial is a queue that nobody wants, so its one allocation is canceled even after a crash.
Result<> Fleet::start_trial(Now now, Asker asker, const pb::QueueSpec& spec) {
  TRY(validate(spec));
  QueueId id = kFirstTrial;
  for (; desks_.contains(id); id = successor(id)) {
    std::vector<Asker>& askers = desks_.at(id)->askers;
    if (askers.empty() || state_.queues().all().at(id).spec().token() != spec.token()) continue;
    askers.push_back(asker);
    return {};
  }
  Desk& desk = create(now, id, spec);
  desk.askers.push_back(asker);
  desk.start_trial(now);
  return {};
}

Result<pb::FleetReply> Fleet::carry_out(Now now, const Request& request) {
  if (request.verb() == Request::FIND) {
    return find_allocation(state_.queues(), request.allocation());
  }
  pb::FleetReply reply;
  if (request.verb() == Request::LIST) {
    for (pb::QueueInfo& queue : describe_all(now)) *reply.add_queues() = std::move(queue);
    return reply;
  }

  const QueueId id =
      request.verb() == Request::ADD ? TRY(add(now, request.spec())) : QueueId{request.queue()};
  const QueueRecord* record = find_in(state_.queues().all(), id);
  if (record == nullptr || !record->is_listed()) {
    return fail("allocation queue {} is not found; `alloc list` shows all", raw(id));
  }
  if (request.verb() == Request::SHOW) {
    add_allocations(*record, reply, [](const pb::Allocation&) { return true; });
  } else if (request.verb() != Request::ADD) {
    TRY(change(now, *record, request));
    if (request.verb() == Request::REMOVE) return reply;
  }
  *reply.add_queues() = describe(now, id);
  return reply;
}

pb::QueueInfo Fleet::describe(Now now, QueueId id) const {
  return desks_.at(id)->describe(now, make_plans(now).at(id));
}

std::vector<pb::QueueInfo> Fleet::describe_all(Now now) const {
  std::vector<pb::QueueInfo> queues;
  if (desks_.empty()) return queues;
  for (const auto& [id, plan] : make_plans(now)) {
    queues.push_back(desks_.at(id)->describe(now, plan));
  }
  return queues;
}

Result<QueueId> Fleet::add(Now now, const pb::QueueSpec& spec) {
  TRY(validate(spec));
  for (const auto& [id, record] : state_.queues().all()) {
    if (record.is_listed() && spec.token() != 0 && record.spec().token() == spec.token()) return id;
  }
  if (desks_.size() >= limits::kQueues) {
    return fail("there are already {} allocation queues, which is the limit", limits::kQueues);
  }
  const QueueId id = successor(state_.queues().last_id());
  create(now, id, spec);
  office_.plan_by(now.instant + office_.tuning.tick);
  return id;
}

Desk& Fleet::create(Now now, QueueId id, const pb::QueueSpec& spec) {
  pb::Queue queue;
  queue.set_id(raw(id));
  queue.set_is_trial(id >= kFirstTrial);
  *queue.mutable_spec() = spec;
  if (spec.has_recipe()) {
    // Random, since another server can have the same uid, from the same access file.
    queue.mutable_spec()->mutable_recipe()->set_owner(
        fmt::format("{}-{}-{:016x}", state_.server_uid(), raw(id), office_.random.next()));
  }
  update(now, std::move(queue));
  return open_desk(now.instant, id);
}

Result<> Fleet::change(Now now, const QueueRecord& record, const Request& request) {
  pb::Queue queue = record.queue;
  Desk& desk = *desks_.at(record.id());
  const auto is_running = [](const auto& entry) {
    return entry.second.state() == pb::Allocation::RUNNING;
  };
  switch (request.verb()) {
    case Request::EDIT:
      queue.mutable_spec()->mutable_limits()->MergeFrom(request.spec().limits());
      TRY(validate(queue.spec()));
      desk.on_edited(now.instant);
      break;
    case Request::PAUSE:
      queue.set_is_paused(true);
      break;
    case Request::RESUME:
      if (!queue.is_paused()) queue.clear_seen();
      queue.clear_is_paused();
      break;
    case Request::REMOVE:
      if (!request.is_forced() && std::ranges::any_of(record.open, is_running)) {
        return fail(
            "allocation queue {} has running allocations; --force cancels them, and their "
            "tasks wait for other workers",
            queue.id());
      }
      queue.set_is_removed(true);
      break;
    default:
      return fail(
          "the server is too old for this command; upgrade it and run `towline server "
          "restart`");
  }
  update(now, std::move(queue));
  if (request.verb() == Request::RESUME) desk.on_resumed(now);
  office_.call_by(now.instant);
  office_.plan_by(now.instant + office_.tuning.tick);
  return {};
}

void Fleet::update(Now now, pb::Queue queue) {
  pb::Fact fact;
  *fact.mutable_queue() = std::move(queue);
  owner_.record(now, std::move(fact));
}

}  // namespace towline::core
